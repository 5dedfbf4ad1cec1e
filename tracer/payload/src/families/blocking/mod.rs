//! `-t osrt`: times the libc calls that may block, and says what each long one waited on and who ended it.
//! `forkline_wire::osrt` has the table of functions.
//!
//! Cancellation, `longjmp` and exceptions may pass through these frames, so nothing here needs dropping across a call.

mod call;
mod hooks;
mod in_flight;
mod longjmp;
mod poll_gaps;
mod readiness;
mod syscall;
mod timing;
mod waits;

pub use self::hooks::stub_addresses;
pub use self::syscall::{before_syscall, is_futex_wait, time_futex_wait};
pub use self::waits::note_signal;
use super::Family;
use crate::interpose::libc_hooks::Hooks;
use crate::runtime::abi::Config;

pub struct Blocking;

impl Family for Blocking {
    fn libc_hooks() -> impl Hooks {
        hooks::all().chain(longjmp::hooks())
    }

    fn reset(_: &Config) {
        in_flight::forget_threshold();
    }
}
