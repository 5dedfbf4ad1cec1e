//! The payload's own OpenGL calls. They go to the library's real functions, so they are not recorded.
//!
//! A GL error cannot be undone, and `glGetError` would swallow the target's. So nothing is asked of a context until its
//! version or its extensions show that it can answer.

use core::ffi::{CStr, c_char};

use crate::sys::libc;

const VERSION: u32 = 0x1F02;
const EXTENSIONS: u32 = 0x1F03;
const NUM_EXTENSIONS: u32 = 0x821D;

/// A library's own `glXGetProcAddressARB` or `eglGetProcAddress`. The second clears the thread's EGL error.
#[derive(Clone, Copy)]
pub struct Resolver(pub usize);

impl Resolver {
    /// The resolver answers for made-up names too, so an answer does not show that the function works.
    ///
    /// # Safety
    /// The library is loaded, and `F` is the function's pointer type.
    pub unsafe fn function<F: Copy>(self, name: &CStr) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<usize>()) };
        // SAFETY: the library is loaded, both resolvers have this type, and `F` is the type of the result.
        unsafe {
            let resolve = core::mem::transmute::<usize, Option<unsafe extern "C" fn(*const c_char) -> usize>>(self.0)?;
            let address = resolve(name.as_ptr());
            (address != 0).then(|| (&raw const address).cast::<F>().read())
        }
    }
}

/// The version and the basic queries of a context. It may be used only while that context is current.
#[derive(Clone, Copy)]
pub struct Api {
    pub resolver: Resolver,
    pub is_embedded: bool,
    pub version: (u8, u8),
    get_string: unsafe extern "C" fn(u32) -> *const c_char,
    get_indexed_string: Option<unsafe extern "C" fn(u32, u32) -> *const c_char>,
    get_integer: unsafe extern "C" fn(u32, *mut i32),
}

impl Api {
    /// # Safety
    /// A context of the resolver's library is current.
    pub unsafe fn of_current(resolver: Resolver) -> Option<Self> {
        // SAFETY: a context is current, and the fields have these functions' types.
        let mut api = unsafe {
            Self {
                resolver,
                is_embedded: false,
                version: (0, 0),
                get_string: resolver.function(c"glGetString")?,
                get_indexed_string: resolver.function(c"glGetStringi"),
                get_integer: resolver.function(c"glGetIntegerv")?,
            }
        };
        (api.is_embedded, api.version) = parse_version(api.string(VERSION))?;
        Some(api)
    }

    fn string(&self, name: u32) -> &[u8] {
        // SAFETY: the function returns null or a C string that lasts as long as the context.
        unsafe { libc::narrow_text((self.get_string)(name)) }.bytes
    }

    /// False once the library has destroyed the context without a call that the payload sees, as when its display is
    /// closed.
    pub fn is_alive(&self) -> bool {
        !self.string(VERSION).is_empty()
    }

    /// `name` must be a single value that this context has.
    pub fn integer(&self, name: u32) -> i32 {
        let mut value = 0;
        // SAFETY: the function writes one value.
        unsafe { (self.get_integer)(name, &mut value) };
        value
    }

    pub fn is_desktop_from(&self, version: (u8, u8)) -> bool {
        !self.is_embedded && self.version >= version
    }

    pub fn is_embedded_from(&self, version: (u8, u8)) -> bool {
        self.is_embedded && self.version >= version
    }

    pub fn has(&self, extension: &[u8]) -> bool {
        // A core profile refuses to list them in one string.
        if !self.is_desktop_from((3, 0)) {
            return self.string(EXTENSIONS).split(|&byte| byte == b' ').any(|name| name.iter().eq(extension));
        }
        let Some(get) = self.get_indexed_string else { return false };
        // SAFETY: the function returns null or a C string.
        let name = |index| unsafe { libc::narrow_text(get(EXTENSIONS, index as u32)) }.bytes;
        (0..self.integer(NUM_EXTENSIONS)).any(|index| name(index).iter().eq(extension))
    }
}

/// Whether the context is OpenGL ES, and its version, from a string such as `4.5 (Core Profile) Mesa 22.3.6`, `OpenGL
/// ES 3.2 NVIDIA` or `OpenGL ES-CM 1.1`.
fn parse_version(text: &[u8]) -> Option<(bool, (u8, u8))> {
    match *text.get(text.iter().position(u8::is_ascii_digit)?..)? {
        [major, b'.', minor @ b'0'..=b'9', ..] => Some((text.first() == Some(&b'O'), (major - b'0', minor - b'0'))),
        _ => None,
    }
}
