//! The target's dynamic loader. It takes locks and allocates, so it is only for setting things up.
//!
//! Every function comes through `dlsym`: each further import would be looked up by every program in the tree.

use core::ffi::{CStr, c_char, c_int};
use core::ops::Range;

use crate::line::Line;
use crate::{arch, elf, libc};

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

impl Object {
    pub fn at(address: usize) -> Option<Self> {
        let mut found = None;
        elf::for_each_object(&mut |object| {
            if object.contains(address) {
                found = Some(Self::copy_of(object));
            }
        });
        found
    }

    fn copy_of(object: &elf::Object) -> Self {
        Self { path: Line::of(&[object.path()]), extent: object.extent() }
    }
}

/// Copies, oldest first. The loader is not locked between them, so the caller may use it.
pub fn objects() -> impl Iterator<Item = Object> {
    (0..).map_while(|wanted| {
        let (mut indexes, mut found) = (0.., None);
        elf::for_each_object(&mut |object| {
            if indexes.next() == Some(wanted) {
                found = Some(Object::copy_of(object));
            }
        });
        found
    })
}
