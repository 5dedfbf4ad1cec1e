//! What system calls have in common on every CPU.

/// The results with which the kernel marks a call that it will restart: `ERESTART_RESTARTBLOCK` to `ERESTARTSYS`.
pub const RESTART_RESULTS: std::ops::RangeInclusive<i64> = -516..=-512;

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
