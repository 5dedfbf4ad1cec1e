//! `-t osrt`: times the libc calls that may block. `forkline_wire::osrt` has the table of functions.
//!
//! Cancellation, `longjmp` and exceptions may pass through these frames, so nothing here needs dropping across a call.

mod futex;
mod hooks;
mod in_flight;
mod longjmp;
mod readiness;
mod timing;

pub use self::futex::{is_futex_wait, time_futex_wait};
pub use self::hooks::stub_addresses;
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
