//! Reads the last GPU times of a thread or a program that ends with a context still current.
//!
//! It is a thread-local destructor. glibc runs those before any `atexit` handler, so the driver is still whole.

use core::cell::Cell;
use core::ffi::c_int;

use super::context::Context;
use super::current::as_ours;
use crate::loader::{Library, Object};
use crate::sys;

type Register = unsafe extern "C" fn(extern "C" fn(), usize, *const ()) -> c_int;

/// All zeros is the initial state.
pub struct Farewell {
    is_arranged: Cell<bool>,
    usually_blocked_signals: Cell<u64>,
}

impl Farewell {
    /// It allocates, once in each thread. Where libc lacks the means, `explain` counts those times as missing.
    pub fn arrange(&self) {
        if self.is_arranged.replace(true) {
            return;
        }
        self.usually_blocked_signals.set(sys::blocked_signals().unwrap_or(0));
        // SAFETY: this is its type. The last argument names the library to keep loaded, by any address in it.
        unsafe {
            let register = Library::DEFAULT.function::<Register>(c"__cxa_thread_atexit_impl");
            register.map(|register| register(at_end, 0, at_end as *const ()));
        }
    }

    /// A handler runs with its own signal blocked.
    fn may_be_in_handler(&self) -> bool {
        sys::blocked_signals().is_none_or(|blocked| blocked & !self.usually_blocked_signals.get() != 0)
    }
}

extern "C" fn at_end() {
    as_ours(|thread| {
        // An `exit` from a signal handler or an X error handler may have left the driver holding its locks.
        let is_driver_busy = || thread.is_in_call.get() || thread.farewell.may_be_in_handler();
        if let Some(timer) = thread.context().and_then(Context::timer).filter(|timer| timer.owes_times())
            && !is_driver_busy()
            && Object::at(timer.api().resolver.0).is_some()
        {
            timer.drain();
        }
        thread.let_go();
    });
}
