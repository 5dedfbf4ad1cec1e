//! What system calls have in common on every CPU.

/// The call is restarted, unless a handler without `SA_RESTART` runs.
pub const ERESTARTSYS: i64 = -512;
/// The call is always restarted.
pub const ERESTARTNOINTR: i64 = -513;
/// The call is restarted, unless a handler runs.
pub const ERESTARTNOHAND: i64 = -514;
/// The same, but by `restart_syscall`, which keeps the call's deadline.
pub const ERESTART_RESTARTBLOCK: i64 = -516;
/// The results with which the kernel marks a call that it will restart.
pub const RESTART_RESULTS: std::ops::RangeInclusive<i64> = ERESTART_RESTARTBLOCK..=ERESTARTSYS;

/// A system call, by its native number.
#[derive(Clone, Copy)]
pub struct Syscall {
    pub number: libc::c_long,
    pub arguments: [u64; 6],
}

impl Syscall {
    /// The arguments after those `given` are 0.
    pub fn new(number: libc::c_long, given: &[u64]) -> Self {
        Self { number, arguments: std::array::from_fn(|index| given.get(index).copied().unwrap_or(0)) }
    }

    /// The same call with one argument replaced.
    pub fn with(mut self, index: usize, argument: u64) -> Self {
        self.arguments[index] = argument;
        self
    }
}
