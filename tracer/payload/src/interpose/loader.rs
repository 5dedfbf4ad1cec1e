//! The target's dynamic loader. It takes locks and allocates, so it is only for setting things up.
//!
//! Every function comes through `dlsym`: each further import would be looked up by every program in the tree.

use core::ffi::{CStr, c_char, c_int};
use core::ops::Range;

use super::elf;
use crate::sys::fixed_string::FixedString;
use crate::sys::libc;

const RTLD_LAZY: c_int = 1;
const RTLD_NOLOAD: c_int = 4;

/// A handle from `dlopen`.
#[derive(Clone, Copy)]
pub struct Library(usize);

impl Library {
    /// Looks where the program's own references do.
    pub const DEFAULT: Self = Self(0);

    pub fn open(path: &CStr) -> Result<Self, FixedString> {
        Self::open_with(path, RTLD_LAZY)
    }

    pub fn if_loaded(name: &CStr) -> Option<Self> {
        Self::open_with(name, RTLD_LAZY | RTLD_NOLOAD).ok()
    }

    fn open_with(path: &CStr, flags: c_int) -> Result<Self, FixedString> {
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
            if let Some(close) = Self::DEFAULT.function::<unsafe extern "C" fn(usize) -> c_int>(c"dlclose") {
                close(self.0);
            }
        }
    }

    pub fn address(self, name: &CStr) -> Option<usize> {
        let dlsym = libc::dlsym()?;
        // SAFETY: the handle is valid, and the name a C string.
        checked(|| unsafe { dlsym(self.0, name.as_ptr()) }).ok()
    }

    /// # Safety
    /// `F` is the function's pointer type.
    pub unsafe fn function<F: Copy>(self, name: &CStr) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<usize>()) };
        // SAFETY: `F` is a function pointer of the right type, and has the size of an address.
        self.address(name).map(|address| unsafe { (&raw const address).cast::<F>().read() })
    }
}

/// Returns the loader's error if `call` returns 0. Fetching the error clears it, so the program never sees it.
fn checked(call: impl FnOnce() -> usize) -> Result<usize, FixedString> {
    // SAFETY: this is the type of `dlerror`, which returns null or a C string. It is looked up before `call`, since
    // `dlsym` clears the error.
    unsafe {
        let address = libc::dlsym().map_or(0, |dlsym| dlsym(Library::DEFAULT.0, c"dlerror".as_ptr()));
        let error = core::mem::transmute::<usize, Option<unsafe extern "C" fn() -> *const c_char>>(address);
        match call() {
            0 => Err(FixedString::of(&[error.map_or(&[], |error| libc::narrow_text(error()).bytes)])),
            result => Ok(result),
        }
    }
}

/// A copy of the path and the extent of a loaded program or library.
pub struct Object {
    pub path: FixedString,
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
        Self { path: FixedString::of(&[object.path()]), extent: object.extent() }
    }
}

/// Each object, oldest first. The loader is not locked between items, so the caller may use it.
pub fn objects() -> impl Iterator<Item = Object> {
    (0..).map_while(|wanted| {
        let mut index = 0usize;
        let mut found = None;
        elf::for_each_object(&mut |object| {
            if index == wanted {
                found = Some(Object::copy_of(object));
            }
            index += 1;
        });
        found
    })
}
