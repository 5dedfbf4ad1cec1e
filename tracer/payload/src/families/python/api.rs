//! The parts of CPython's C API that are used, from whichever program or library has the interpreter.

use core::ffi::{CStr, c_char, c_int, c_long};
use core::num::NonZeroUsize;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicUsize};

use crate::interpose::elf::{Object, Version};
use crate::sys::libc;

/// A `PyObject *`, which may be null. The header of an object differs between builds, so no field is read.
pub type Pointer = usize;
pub type AuditHook = unsafe extern "C" fn(event: *const c_char, arguments: Pointer, data: usize) -> c_int;

/// 0 until an interpreter has been found, and `u32::MAX` if that is not Python 3.10 or later.
static MINOR_VERSION: AtomicU32 = AtomicU32::new(0);

/// `PyMethodDef`
#[repr(C)]
pub struct MethodDefinition {
    pub name: AtomicUsize,
    pub function: AtomicUsize,
    pub flags: AtomicU32,
    pub doc: AtomicUsize,
}

/// Declares functions, each with the first minor version that needs it and any name that it had before 3.12.
macro_rules! functions {
    ($($since:literal $name:ident $(or $old:ident)? ($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        struct Addresses { $($name: AtomicUsize,)* }

        static ADDRESSES: Addresses = Addresses { $($name: AtomicUsize::new(0),)* };

        /// Finds every function that this version needs. The others in this file may be called only afterwards.
        pub fn resolve(object: &Object) -> Option<()> {
            let exports = object.dynamic()?;
            let find = |name: &str| Some(exports.definition(name.as_bytes(), Version::Default)?.address());
            $(if minor_version() >= $since {
                ADDRESSES.$name.store(find(stringify!($name))$(.or_else(|| find(stringify!($old))))??, Relaxed);
            })*
            Some(())
        }

        $(
            /// # Safety
            /// As CPython documents it.
            #[allow(non_snake_case)]
            #[inline(always)]
            pub unsafe fn $name($($argument: $type),*) $(-> $result)? {
                type Function = unsafe extern "C" fn($($type),*) $(-> $result)?;
                // SAFETY: `resolve` has stored the address of a function of this type.
                unsafe { core::mem::transmute::<usize, Function>(ADDRESSES.$name.load(Relaxed))($($argument),*) }
            }
        )*
    };
}

functions! {
    10 Py_AddPendingCall(function: unsafe extern "C" fn(usize) -> c_int, argument: usize) -> c_int;
    10 Py_BuildValue(format: *const c_char) -> Pointer;
    10 Py_DecRef(object: Pointer);
    10 Py_IsInitialized() -> c_int;
    10 PyCFunction_GetFunction(function: Pointer) -> usize;
    10 PyCMethod_New(definition: &'static MethodDefinition, this: Pointer, module: Pointer, class: Pointer) -> Pointer;
    13 PyCriticalSection_Begin(section: *mut [usize; 4], object: Pointer);
    13 PyCriticalSection_End(section: *mut [usize; 4]);
    10 PyDict_GetItemString(dict: Pointer, key: *const c_char) -> Pointer;
    10 PyErr_Clear();
    10 PyEval_GetGlobals() -> Pointer;
    10 PyFrame_GetCode(frame: Pointer) -> Pointer;
    10 PyGILState_Ensure() -> c_int;
    10 PyInterpreterState_Main() -> usize;
    10 PyInterpreterState_ThreadHead(interpreter: usize) -> usize;
    10 PyLong_AsLong(number: Pointer) -> c_long;
    10 PyLong_FromLong(number: c_long) -> Pointer;
    10 PyObject_GetAttrString(object: Pointer, name: *const c_char) -> Pointer;
    10 PyObject_Type(object: Pointer) -> Pointer;
    12 PyObject_Vectorcall(function: Pointer, arguments: *const Pointer, count: usize, names: Pointer) -> Pointer;
    10 PySys_AddAuditHook(hook: AuditHook, data: usize) -> c_int;
    10 PySys_GetObject(name: *const c_char) -> Pointer;
    10 PyThreadState_Get() -> usize;
    10 PyThreadState_GetInterpreter(state: usize) -> usize;
    10 PyThreadState_New(interpreter: usize) -> usize;
    10 PyThreadState_Next(state: usize) -> usize;
    10 PyTuple_GetItem(tuple: Pointer, index: isize) -> Pointer;
    10 PyTuple_Size(tuple: Pointer) -> isize;
    10 PyUnicode_AsUTF8AndSize(text: Pointer, len: &mut usize) -> *const u8;
    10 PyUnicode_FromString(text: *const c_char) -> Pointer;
    10 PyUnstable_Code_GetExtra or _PyCode_GetExtra(code: Pointer, index: usize, value: &mut u64) -> c_int;
    10 PyUnstable_Code_SetExtra or _PyCode_SetExtra(code: Pointer, index: usize, value: u64) -> c_int;
    10 PyUnstable_Eval_RequestCodeExtraIndex or _PyEval_RequestCodeExtraIndex(free: usize) -> isize;
}

/// Returns the version, such as `3.12.1`, if `object` has the first interpreter that this process has been seen to
/// have.
pub fn find(object: &Object) -> Option<&'static [u8]> {
    if minor_version() != 0 {
        return None;
    }
    let address = object.dynamic()?.definition(b"Py_GetVersion", Version::Default)?.address();
    // SAFETY: the function returns a static string, and may be called before the interpreter has started.
    let text = unsafe { libc::narrow_text(core::mem::transmute::<usize, extern "C" fn() -> *const c_char>(address)()) };
    let version = text.bytes.split(|&byte| byte == b' ').next()?;
    let minor = match *version {
        [b'3', b'.', tens @ b'1'..=b'9', ones @ b'0'..=b'9', ..] => u32::from((tens - b'0') * 10 + (ones - b'0')),
        _ => u32::MAX,
    };
    MINOR_VERSION.store(minor, Relaxed);
    Some(version)
}

#[inline(always)]
pub fn minor_version() -> u32 {
    MINOR_VERSION.load(Relaxed)
}

/// A strong reference. It exists only while its thread holds the GIL, which makes its methods sound.
pub struct Owned(NonZeroUsize);

impl Owned {
    /// # Safety
    /// `pointer` is a new reference, or null with an exception that may be cleared. The thread keeps the GIL meanwhile.
    pub unsafe fn new(pointer: Pointer) -> Option<Self> {
        if pointer == 0 {
            // SAFETY: the thread holds the GIL.
            unsafe { PyErr_Clear() };
        }
        NonZeroUsize::new(pointer).map(Self)
    }

    /// # Safety
    /// `object` is valid, and the thread keeps the GIL while the result lives.
    pub unsafe fn attribute(object: Pointer, name: &CStr) -> Option<Self> {
        // SAFETY: as the caller promises.
        unsafe { Self::new(PyObject_GetAttrString(object, name.as_ptr())) }
    }

    pub fn pointer(&self) -> Pointer {
        self.0.get()
    }

    pub fn text(&self) -> &[u8] {
        // SAFETY: the reference keeps the object, and the thread holds the GIL.
        unsafe { text_of(self.pointer()) }
    }

    pub fn number(&self) -> c_long {
        // SAFETY: the reference keeps the object, and the thread holds the GIL.
        unsafe { PyLong_AsLong(self.pointer()) }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the reference is ours, and the thread holds the GIL.
        unsafe { Py_DecRef(self.pointer()) }
    }
}

/// Empty unless `object` is a string that UTF-8 can hold.
///
/// # Safety
/// `object` is null or outlives `'a`, and the thread holds the GIL.
pub unsafe fn text_of<'a>(object: Pointer) -> &'a [u8] {
    let mut len = 0;
    // SAFETY: a string keeps its UTF-8 form for as long as it lives.
    unsafe {
        let bytes = if object == 0 { core::ptr::null() } else { PyUnicode_AsUTF8AndSize(object, &mut len) };
        if bytes.is_null() {
            PyErr_Clear();
            return &[];
        }
        core::slice::from_raw_parts(bytes, len)
    }
}
