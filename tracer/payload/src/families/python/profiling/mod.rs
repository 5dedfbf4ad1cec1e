//! Hears of calls under Python 3.10 and 3.11, as each thread's profile function.
//!
//! The program keeps the use of that slot. When it sets a profile function, ours takes the place again and calls that
//! one, and the object that `sys.getprofile` returns is never touched.

mod builtin;
mod hooks;
mod thread_state;
mod threads;

pub use self::hooks::start;
pub use self::threads::watch_foreign_threads;
