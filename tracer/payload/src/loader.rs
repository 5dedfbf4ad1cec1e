//! The target's dynamic loader. It takes locks and allocates, so it is only for setting things up.
//!
//! Every function comes through `dlsym`: each further import would be looked up by every program in the tree.

use core::ffi::{CStr, c_char, c_int};
use core::ops::Range;

use crate::line::Line;
use crate::{arch, libc};

const RTLD_LAZY: c_int = 1;
const RTLD_NOLOAD: c_int = 4;

/// A handle from `dlopen`.
#[derive(Clone, Copy)]
pub struct Library(usize);

impl Library {
    /// Looks where the program's own references do.
    pub const DEFAULT: Self = Self(0);

    pub fn open(path: &CStr) -> Result<Self, Line> {
        Self::open_with(path, RTLD_LAZY)
    }

    pub fn if_loaded(name: &CStr) -> Option<Self> {
        Self::open_with(name, RTLD_LAZY | RTLD_NOLOAD).ok()
    }

    fn open_with(path: &CStr, flags: c_int) -> Result<Self, Line> {
        // SAFETY: this is the type of `dlopen`, and the path is a C string.
        unsafe {
            let open = Self::DEFAULT.function::<unsafe extern "C" fn(*const c_char, c_int) -> usize>(c"dlopen");
            checked(|| open.map_or(0, |open| open(path.as_ptr(), flags))).map(Self)
        }
    }

    /// # Safety
    /// Nothing from the library may be used afterwards.
    pub unsafe fn close(self) {
        // SAFETY: this is the type of `dlclose`, and the handle is from `dlopen`.
        unsafe {
            Self::DEFAULT.function::<unsafe extern "C" fn(usize) -> c_int>(c"dlclose").map(|close| close(self.0))
        };
    }

    pub fn address(self, name: &CStr) -> Option<usize> {
        let dlsym = arch::dlsym()?;
        // SAFETY: the handle is valid, and the name a C string.
        checked(|| unsafe { dlsym(self.0, name.as_ptr()) }).ok()
    }

    /// # Safety
    /// `F` is the function's pointer type.
    pub unsafe fn function<F: Copy>(self, name: &CStr) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<usize>()) };
        // SAFETY: the caller's promise.
        self.address(name).map(|address| unsafe { (&raw const address).cast::<F>().read() })
    }
}

/// Returns the loader's error if `call` returns 0. Taking it also keeps the program from finding it as its own.
fn checked(call: impl FnOnce() -> usize) -> Result<usize, Line> {
    // SAFETY: this is the type of `dlerror`, which returns null or a C string. Looking it up later would clear that.
    unsafe {
        let address = arch::dlsym().map_or(0, |dlsym| dlsym(Library::DEFAULT.0, c"dlerror".as_ptr()));
        let error = core::mem::transmute::<usize, Option<unsafe extern "C" fn() -> *const c_char>>(address);
        match call() {
            0 => Err(Line::of(&[error.map_or(&[], |error| libc::narrow_text(error()).bytes)])),
            result => Ok(result),
        }
    }
}

/// A loaded program or library.
pub struct Object {
    pub path: Line,
    /// From its first segment to the end of its last.
    pub extent: Range<usize>,
}

/// The start of a `dl_phdr_info`.
#[repr(C)]
struct Description {
    base: usize,
    path: *const c_char,
    segments: *const Segment,
    segment_count: u16,
}

/// `Elf64_Phdr`
#[repr(C)]
struct Segment {
    kind_flags_and_offset: [u32; 4],
    address: usize,
    physical_address_and_file_size: [usize; 2],
    size: usize,
    alignment: usize,
}

impl Object {
    pub fn at(address: usize) -> Option<Self> {
        objects().find(|object| object.extent.contains(&address))
    }

    /// # Safety
    /// The description is the loader's.
    unsafe fn new(it: &Description) -> Self {
        // SAFETY: the caller's promise.
        let (path, segments) =
            unsafe { (libc::narrow_text(it.path), core::slice::from_raw_parts(it.segments, it.segment_count.into())) };
        let ends = segments.iter().map(|segment| segment.address + segment.size);
        let starts = segments.iter().filter(|segment| segment.size > 0).map(|segment| segment.address);
        Self {
            path: Line::of(&[path.bytes]),
            extent: it.base + starts.min().unwrap_or(0)..it.base + ends.max().unwrap_or(0),
        }
    }
}

/// Oldest first. The loader is not locked between them, so the caller may use it.
pub fn objects() -> impl Iterator<Item = Object> {
    type Wanted = (usize, Option<Object>);
    type Visit = unsafe extern "C" fn(&Description, usize, &mut Wanted) -> c_int;

    unsafe extern "C" fn visit(description: &Description, _: usize, (to_skip, found): &mut Wanted) -> c_int {
        match to_skip.checked_sub(1) {
            Some(fewer) => *to_skip = fewer,
            // SAFETY: it is the loader that calls.
            None => *found = Some(unsafe { Object::new(description) }),
        }
        found.is_some().into()
    }

    // SAFETY: this is its type.
    let iterate =
        unsafe { Library::DEFAULT.function::<unsafe extern "C" fn(Visit, &mut Wanted) -> c_int>(c"dl_iterate_phdr") };
    (0..).map_while(move |index| {
        let mut wanted = (index, None);
        // SAFETY: `visit` gets the data that it expects.
        unsafe { iterate?(visit, &mut wanted) };
        wanted.1
    })
}
