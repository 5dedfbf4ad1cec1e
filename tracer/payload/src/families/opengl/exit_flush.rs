//! Reads the last GPU times of a thread or a program that ends with a context still current.
//!
//! This is a thread-local destructor. glibc runs those before any `atexit` handler, so the driver is still intact.

use core::ffi::c_int;

use super::context::Context;
use super::thread_state::{ThreadState, with_state};
use crate::interpose::loader::{Library, Object};
use crate::sys;

type Register = unsafe extern "C" fn(extern "C" fn(), usize, *const ()) -> c_int;

/// Allocates, once in each thread. Where libc has no such destructors, `explain` counts the last times as missing.
pub fn register(thread: &ThreadState) {
    if thread.has_exit_flush.replace(true) {
        return;
    }
    thread.usual_signal_mask.set(sys::blocked_signals().unwrap_or(0));
    // SAFETY: `Register` is the function's type. Its last argument is any address in the library to keep loaded.
    unsafe {
        if let Some(register) = Library::DEFAULT.function::<Register>(c"__cxa_thread_atexit_impl") {
            register(at_thread_exit, 0, at_thread_exit as *const ());
        }
    }
}

/// A signal handler runs with its own signal blocked.
fn may_be_in_handler(thread: &ThreadState) -> bool {
    sys::blocked_signals().is_none_or(|blocked| blocked & !thread.usual_signal_mask.get() != 0)
}

extern "C" fn at_thread_exit() {
    with_state(|thread| {
        // An `exit` from a signal handler or an X error handler may have left the driver holding its locks.
        let is_driver_busy = || thread.is_in_call.get() || may_be_in_handler(thread);
        if let Some(timer) = thread.context().and_then(Context::timer).filter(|timer| timer.has_pending_ends())
            && !is_driver_busy()
            && Object::at(timer.api().resolver.0).is_some()
        {
            timer.drain();
        }
        thread.release();
    });
}
