//! Puts a wrapper in the place of the C code of a built-in function. The function's object stays as it is.

use core::ffi::CStr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::families::python::api::{self, MethodDefinition, Owned, Pointer};

/// `PyCFunction`
type Method = unsafe extern "C" fn(module: Pointer, arguments: Pointer) -> Pointer;

/// The real C code.
pub struct Builtin(AtomicUsize);

impl Builtin {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    /// # Safety
    /// The thread holds the GIL, no exception is set, and the function's code is a [`Method`].
    pub unsafe fn wrap(&self, module: &CStr, name: &CStr, wrapper: Method) -> Option<()> {
        // SAFETY: as the caller promises. A built-in function's first field points to its writable definition.
        unsafe {
            let module = api::PyDict_GetItemString(api::PySys_GetObject(c"modules".as_ptr()), module.as_ptr());
            let function = Owned::attribute(Some(module).filter(|&module| module != 0)?, name)?;
            let code = Some(api::PyCFunction_GetFunction(function.pointer())).filter(|&code| code != 0)?;
            // An interpreter that has started again has the wrapper already.
            if code != wrapper as usize {
                // `None` is nothing but the header that every object has.
                let none_type =
                    Owned::attribute(Owned::new(api::Py_BuildValue(c"".as_ptr()))?.pointer(), c"__class__")?;
                let header_bytes = Owned::attribute(none_type.pointer(), c"__basicsize__")?.number() as usize;
                self.0.store(code, Relaxed);
                (**((function.pointer() + header_bytes) as *const *const MethodDefinition))
                    .function
                    .store(wrapper as usize, Relaxed);
            }
        }
        Some(())
    }

    /// # Safety
    /// These are the arguments that the interpreter gave the wrapper.
    pub unsafe fn call(&self, module: Pointer, arguments: Pointer) -> Pointer {
        // SAFETY: `wrap` stored the real code before it put the wrapper in place.
        unsafe { core::mem::transmute::<usize, Method>(self.0.load(Relaxed))(module, arguments) }
    }
}
