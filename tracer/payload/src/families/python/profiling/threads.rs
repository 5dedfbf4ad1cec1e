//! Gives each new thread the profile function, before it runs any Python code.

use core::ffi::c_int;

use super::builtin::Builtin;
use super::hooks::install_if_free;
use super::thread_state::ThreadState;
use crate::families::python::api::{self, Pointer};
use crate::families::python::function;
use crate::interpose::elf::Object;
use crate::interpose::rebind::rebind;

static START_NEW_THREAD: Builtin = Builtin::new();

/// # Safety
/// The thread holds the GIL.
pub unsafe fn install_in_all() {
    // SAFETY: as the caller promises.
    for state in unsafe { ThreadState::all() } {
        install_if_free(state);
    }
}

/// # Safety
/// The thread holds the GIL, and no exception is set.
pub unsafe fn watch_python_threads() -> Option<()> {
    // SAFETY: as the caller promises. Both names have the same code, which takes a tuple.
    unsafe {
        START_NEW_THREAD.wrap(c"_thread", c"start_new_thread", start_new_thread)?;
        START_NEW_THREAD.wrap(c"_thread", c"start_new", start_new_thread)
    }
}

unsafe extern "C" fn start_new_thread(module: Pointer, arguments: Pointer) -> Pointer {
    // SAFETY: the interpreter calls this with the GIL. The real function keeps that, so the new thread has yet to run.
    unsafe {
        let result = START_NEW_THREAD.call(module, arguments);
        install_in_all();
        result
    }
}

/// For the threads that native code brings into Python.
pub fn watch_foreign_threads(interpreter: &Object) {
    let replacement = |name: &[u8]| match name {
        b"PyGILState_Ensure" => Some(ensure_gil as *const () as usize),
        b"PyThreadState_New" => Some(new_thread_state as *const () as usize),
        _ => None,
    };
    rebind(interpreter, |name| replacement(name).is_some(), |name, _| replacement(name));
}

unsafe extern "C" fn ensure_gil() -> c_int {
    // SAFETY: the program's call is passed on, and leaves the thread with the GIL.
    unsafe {
        let previous = api::PyGILState_Ensure();
        install_in_foreign_thread(api::PyThreadState_Get());
        previous
    }
}

unsafe extern "C" fn new_thread_state(interpreter: usize) -> usize {
    // SAFETY: the program's call is passed on, and nothing uses the new state yet.
    unsafe {
        let state = api::PyThreadState_New(interpreter);
        install_in_foreign_thread(state);
        state
    }
}

/// # Safety
/// `state` is null, or a thread state that no other thread is using.
unsafe fn install_in_foreign_thread(state: usize) {
    // SAFETY: as the caller promises.
    unsafe {
        if function::has_cache()
            && api::Py_IsInitialized() != 0
            && let Some(state) = ThreadState::if_in_main_interpreter(state)
        {
            install_if_free(state);
        }
    }
}
