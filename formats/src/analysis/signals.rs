//! Linux's signal numbers, as a recording stores them. They are the same on x86-64 and aarch64.

pub(super) const SIGINT: i32 = 2;
const SIGILL: i32 = 4;
const SIGABRT: i32 = 6;
const SIGBUS: i32 = 7;
const SIGFPE: i32 = 8;
pub(super) const SIGKILL: i32 = 9;
const SIGSEGV: i32 = 11;
pub(super) const SIGPIPE: i32 = 13;
pub(super) const SIGTERM: i32 = 15;

/// The signals with which a program crashes.
pub(super) const CRASH_SIGNALS: [i32; 5] = [SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGSEGV];
