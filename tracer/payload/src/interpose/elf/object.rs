//! A loaded program or library, as its program headers describe it.

use core::ffi::{CStr, c_char, c_int};
use core::ops::Range;
use core::sync::atomic::AtomicUsize;

use super::dynamic::{Dynamic, Version};
use super::link_map::{cached, libc_function};
use crate::sys::{self, libc};

const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const PT_GNU_RELRO: u32 = 0x6474_e552;
const PF_X: u32 = 1;
const PF_W: u32 = 2;
const PF_R: u32 = 4;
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

/// Visits each object, oldest first. glibc holds a lock meanwhile, so `visit` must not load a library, though it may
/// call this again.
pub fn for_each_object(mut visit: &mut dyn FnMut(&Object)) {
    type Visit<'a> = &'a mut dyn FnMut(&Object);
    type Iterate = unsafe extern "C" fn(extern "C" fn(&Object, usize, &mut Visit) -> c_int, &mut Visit) -> c_int;
    // In .data, so that loading dirties no page of .bss.
    #[unsafe(link_section = ".data")]
    static ITERATE: AtomicUsize = AtomicUsize::new(0);

    extern "C" fn each(object: &Object, _: usize, visit: &mut Visit) -> c_int {
        visit(object);
        0
    }

    if let Some(iterate) = cached(&ITERATE, || libc_function(b"dl_iterate_phdr", Version::Default)) {
        // SAFETY: `Iterate` is the type of `dl_iterate_phdr`.
        unsafe { core::mem::transmute::<usize, Iterate>(iterate)(each, &mut visit) };
    }
}

impl Object {
    pub fn path(&self) -> &[u8] {
        // SAFETY: both pointers are null or C strings that outlive the object. glibc gives the program no name.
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
        // SAFETY: the loader has mapped this many program headers.
        unsafe { core::slice::from_raw_parts(self.segments, self.segment_count.into()) }
    }

    /// The addresses and flags of each segment of this kind.
    fn segments(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, u32)> {
        let place = |segment: &Segment| {
            self.base.wrapping_add(segment.address)..self.base.wrapping_add(segment.address + segment.size)
        };
        self.all_segments()
            .iter()
            .filter(move |segment| segment.kind == kind)
            .map(move |segment| (place(segment), segment.flags))
    }

    pub fn contains(&self, address: usize) -> bool {
        self.segments(PT_LOAD).any(|(segment, _)| segment.contains(&address))
    }

    /// From its first segment to the end of its last. Other objects may lie in the gaps.
    pub fn extent(&self) -> Range<usize> {
        self.segments(PT_LOAD)
            .map(|(addresses, _)| addresses)
            .reduce(|first, last| first.start..last.end)
            .unwrap_or(0..0)
    }

    /// For each writable segment, the part that comes from its file and the part that began as zeros.
    pub fn data(&self) -> impl Iterator<Item = [Range<usize>; 2]> {
        let is_data = |segment: &&Segment| segment.kind == PT_LOAD && segment.flags & (PF_R | PF_W) == PF_R | PF_W;
        let relro_end = self.segments(PT_GNU_RELRO).next().map_or(0, |(segment, _)| segment.end);
        self.all_segments().iter().filter(is_data).map(move |segment| {
            let at = |offset| self.base.wrapping_add(segment.address).wrapping_add(offset);
            [at(0).max(relro_end)..at(segment.file_size), at(segment.file_size)..at(segment.size)]
        })
    }

    /// The segments that may have its strings. Some linkers put those with the code.
    pub fn constants(&self) -> impl Iterator<Item = &[u8]> {
        let has_own_segment = self.segments(PT_LOAD).any(|(_, flags)| flags == PF_R);
        let wanted = if has_own_segment { PF_R } else { PF_R | PF_X };
        // SAFETY: the loader has mapped each segment readable, and the object is loaded for as long as `self` lasts.
        let bytes = |range: Range<usize>| unsafe { core::slice::from_raw_parts(range.start as *const u8, range.len()) };
        self.segments(PT_LOAD).filter(move |&(_, flags)| flags == wanted).map(move |(range, _)| bytes(range))
    }

    pub fn is_payload(&self) -> bool {
        self.contains(for_each_object as *const () as usize)
    }

    pub fn dynamic(&self) -> Option<Dynamic> {
        // SAFETY: the address is that of this object's dynamic section.
        unsafe { Dynamic::new(self.base, self.segments(PT_DYNAMIC).next()?.0.start) }
    }

    /// Runs `write` with `bytes` writable. Returns `None` if they are not in one segment, or cannot be made writable.
    ///
    /// # Safety
    /// The object has been relocated, and nobody else is changing the protection of these bytes.
    pub unsafe fn with_writable(&self, bytes: Range<usize>, write: impl FnOnce()) -> Option<()> {
        let (_, flags) =
            self.segments(PT_LOAD).find(|(segment, _)| segment.start <= bytes.start && bytes.end <= segment.end)?;
        let is_relro = self
            .segments(PT_GNU_RELRO)
            .any(|(segment, _)| (sys::page_start(segment.start)..sys::page_start(segment.end)).contains(&bytes.start));
        let (is_executable, is_writable) = (flags & PF_X != 0, flags & PF_W != 0 && !is_relro);
        if is_writable {
            write();
            return Some(());
        }
        // SAFETY: nobody else is changing the pages, so they have the protection that the loader gave them.
        unsafe { sys::with_writable(bytes, is_executable, write) }
    }
}
