//! The programs and libraries in this process's memory. Everything here is the loader's, and so is trusted.

mod dynamic;
mod next;
mod reference;

use core::ffi::{CStr, c_char, c_int};
use core::ops::Range;
use core::sync::atomic::AtomicUsize;

use forkline_shm_ring::arena::PAGE_BYTES;
use forkline_wire::osrt::Version;

pub use self::dynamic::{Dynamic, Symbol};
pub use self::next::*;
pub use self::reference::Reference;
use crate::{arch, libc, sys};

const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const PT_GNU_RELRO: u32 = 0x6474_e552;
const AT_EXECFN: u64 = 31;

/// The start of a `dl_phdr_info`.
#[repr(C)]
pub struct Object {
    base: usize,
    path: *const c_char,
    segments: *const Segment,
    segment_count: u16,
}

/// `Elf64_Phdr`
#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: usize,
    address: usize,
    physical_address: usize,
    file_size: usize,
    size: usize,
    alignment: usize,
}

/// All of the payload's.
pub fn own_pages() -> Range<usize> {
    let Range { start, end } = arch::own_extent();
    start..end.wrapping_add(PAGE_BYTES - 1) & !(PAGE_BYTES - 1)
}

pub fn is_own_code(address: usize) -> bool {
    own_pages().contains(&address)
}

/// Oldest first. glibc holds a lock meanwhile, so `visit` must not load a library, though it may call this again.
pub fn for_each_object(mut visit: &mut dyn FnMut(&Object)) {
    type Visit<'a> = &'a mut dyn FnMut(&Object);
    type Iterate = unsafe extern "C" fn(extern "C" fn(&Object, usize, &mut Visit) -> c_int, &mut Visit) -> c_int;
    // In .data for the reason that `startup` gives.
    #[unsafe(link_section = ".data")]
    static ITERATE: AtomicUsize = AtomicUsize::new(0);

    extern "C" fn each(object: &Object, _: usize, visit: &mut Visit) -> c_int {
        visit(object);
        0
    }

    if let Some(iterate) = cached(&ITERATE, || libc_function(b"dl_iterate_phdr", Version::Default)) {
        // SAFETY: this is its type.
        unsafe { core::mem::transmute::<usize, Iterate>(iterate)(each, &mut visit) };
    }
}

impl Object {
    pub fn path(&self) -> &[u8] {
        // SAFETY: each is null or a C string that outlives the object. glibc gives the program itself no name.
        unsafe {
            let path = libc::narrow_text(self.path).bytes;
            if path.is_empty() { libc::narrow_text(libc::auxiliary_value(AT_EXECFN) as _).bytes } else { path }
        }
    }

    /// For an object that is never unloaded, and is not the program.
    pub fn c_path(&self) -> &'static CStr {
        // SAFETY: a library has a name, which lasts as long as it does.
        unsafe { CStr::from_ptr(self.path) }
    }

    pub fn file_name(&self) -> &[u8] {
        forkline_wire::hook::file_name(self.path())
    }

    fn all_segments(&self) -> &[Segment] {
        // SAFETY: the loader has mapped this many.
        unsafe { core::slice::from_raw_parts(self.segments, self.segment_count.into()) }
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, u32)> {
        let place = |it: &Segment| self.base.wrapping_add(it.address)..self.base.wrapping_add(it.address + it.size);
        self.all_segments().iter().filter(move |it| it.kind == kind).map(move |it| (place(it), it.flags))
    }

    pub fn contains(&self, address: usize) -> bool {
        self.segments(PT_LOAD).any(|(segment, _)| segment.contains(&address))
    }

    /// From its first segment to the end of its last. Other objects may lie in the gaps.
    pub fn extent(&self) -> Range<usize> {
        self.segments(PT_LOAD).map(|it| it.0).reduce(|first, last| first.start..last.end).unwrap_or(0..0)
    }

    /// For each writable segment, the part that comes from its file and the part that began as zeros.
    pub fn data(&self) -> impl Iterator<Item = [Range<usize>; 2]> {
        let is_data = |it: &&Segment| it.kind == PT_LOAD && it.flags & 6 == 6;
        let sealed_end = self.segments(PT_GNU_RELRO).next().map_or(0, |(it, _)| it.end);
        self.all_segments().iter().filter(is_data).map(move |it| {
            let at = |offset| self.base.wrapping_add(it.address).wrapping_add(offset);
            [at(0).max(sealed_end)..at(it.file_size), at(it.file_size)..at(it.size)]
        })
    }

    pub fn is_payload(&self) -> bool {
        self.contains(for_each_object as *const () as usize)
    }

    pub fn dynamic(&self) -> Option<Dynamic> {
        // SAFETY: this is its dynamic section.
        unsafe { Dynamic::new(self.base, self.segments(PT_DYNAMIC).next()?.0.start) }
    }

    /// # Safety
    /// The object has been relocated, and nobody else is changing the protection of these bytes.
    pub unsafe fn with_writable(&self, bytes: Range<usize>, write: impl FnOnce()) -> Option<()> {
        let page = |address: usize| address & !(PAGE_BYTES - 1);
        let (_, flags) = self.segments(PT_LOAD).find(|(it, _)| it.start <= bytes.start && bytes.end <= it.end)?;
        let is_sealed =
            self.segments(PT_GNU_RELRO).any(|(it, _)| (page(it.start)..page(it.end)).contains(&bytes.start));
        let (is_executable, is_writable) = (flags & 1 != 0, flags & 2 != 0 && !is_sealed);
        if is_writable {
            write();
            return Some(());
        }
        // SAFETY: the caller's promise, and this is how the loader left the pages.
        unsafe { sys::with_writable(bytes, is_executable, write) }
    }
}
