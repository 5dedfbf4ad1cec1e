//! Sleeping, signal masks and other state of threads.

use core::ffi::CStr;
use core::sync::atomic::AtomicU32;

use super::call::call;
use super::file::File;
use crate::arch::{self, nr};

const CLOCK_MONOTONIC: usize = 1;
const SS_ONSTACK: usize = 1;
const FUTEX_WAIT_PRIVATE: usize = 128;
const FUTEX_WAKE_PRIVATE: usize = 129;
const SIG_SETMASK: usize = 2;
const PR_SET_NAME: usize = 15;
/// glibc's two internal signals. Every thread must take them, or `setuid` never returns.
const LIBC_SIGNALS: u64 = 3 << 31;

/// Sleeps while `word` holds `value`, for at most `limit_ms`. It may return early.
pub fn wait_while(word: &AtomicU32, value: u32, limit_ms: u32) {
    let limit = [i64::from(limit_ms / 1000), i64::from(limit_ms % 1000) * 1_000_000];
    // SAFETY: the kernel only reads the word and the limit.
    unsafe { call(nr::FUTEX, [word.as_ptr() as usize, FUTEX_WAIT_PRIVATE, value as usize, &raw const limit as usize]) };
}

pub fn wake(word: &AtomicU32) {
    // SAFETY: a wake touches no memory.
    unsafe { call(nr::FUTEX, [word.as_ptr() as usize, FUTEX_WAKE_PRIVATE, i32::MAX as usize]) };
}

/// Blocks the calling thread's signals until it is dropped.
pub struct BlockedSignals(u64);

impl BlockedSignals {
    pub fn new() -> Option<Self> {
        swap_signal_mask(!LIBC_SIGNALS).map(Self)
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        swap_signal_mask(self.0);
    }
}

fn swap_signal_mask(new: u64) -> Option<u64> {
    let mut old = 0u64;
    // SAFETY: the kernel reads one mask and writes the other.
    unsafe { call(nr::RT_SIGPROCMASK, [SIG_SETMASK, &raw const new as usize, &raw mut old as usize, 8]) }.map(|_| old)
}

pub fn blocked_signals() -> Option<u64> {
    let mut mask = 0u64;
    // SAFETY: the kernel writes one mask, and with no new one changes nothing.
    unsafe { call(nr::RT_SIGPROCMASK, [SIG_SETMASK, 0, &raw mut mask as usize, 8]) }.map(|_| mask)
}

/// Whether the signal is known to have its default action.
pub fn has_default_action(signal: i32) -> bool {
    let mut action = [0usize; 4];
    // SAFETY: the kernel writes a `struct sigaction`, handler first, and with no new one changes nothing.
    unsafe { call(nr::RT_SIGACTION, [signal as usize, 0, &raw mut action as usize, 8]) }.is_some() && action[0] == 0
}

/// Sends the calling thread a signal. The kernel takes no notice of `marker`, but a tracer can see it.
///
/// # Safety
/// The signal's action does the program no harm.
pub unsafe fn raise(signal: i32, marker: u64) -> Option<()> {
    let (pid, tid) = (super::process::pid()?, super::process::tid()?);
    // SAFETY: the call touches no memory, and the caller vouches for the signal.
    unsafe { call(nr::TGKILL, [pid as usize, tid as usize, signal as usize, marker as usize]) }.map(drop)
}

pub fn name_thread(name: &CStr) {
    // SAFETY: the kernel only reads the name.
    unsafe { call(nr::PRCTL, [PR_SET_NAME, name.as_ptr() as usize]) };
}

/// The id of this process's youngest thread, as its digits. `/proc` lists them by age.
pub fn newest_thread() -> Option<[u8; 8]> {
    /// In a `linux_dirent64`.
    const LENGTH_OFFSET: usize = 16;
    const NAME_OFFSET: usize = 19;
    let (folder, mut buffer, mut newest) = (File::open(c"/proc/self/task", 0)?, [0u8; 2048], None);
    loop {
        // SAFETY: the kernel writes within `buffer`.
        let len = unsafe { call(nr::GETDENTS64, [folder.0, buffer.as_mut_ptr() as usize, buffer.len()]) }?;
        let mut entries = buffer.get(..len)?;
        if entries.is_empty() {
            return newest;
        }
        while let Some(&length) = entries.get(LENGTH_OFFSET..).and_then(<[u8]>::first_chunk) {
            let name = entries.split_off(..usize::from(u16::from_ne_bytes(length)))?.get(NAME_OFFSET..)?;
            let mut digits = name.iter().copied().take_while(|&byte| byte != 0);
            newest = Some(core::array::from_fn(|_| digits.next().unwrap_or(0)));
        }
    }
}

pub fn sleep_micros(micros: u32) {
    let time = [0, i64::from(micros) * 1000];
    // SAFETY: the kernel only reads `time`.
    unsafe { call(nr::CLOCK_NANOSLEEP, [CLOCK_MONOTONIC, 0, &raw const time as usize]) };
}

/// Whether the calling thread may read the CPU's counter. False if the kernel cannot be asked.
pub fn may_read_cpu_counter() -> bool {
    arch::is_counter_allowed(|option| {
        let mut value = 0i32;
        // SAFETY: for this option, the kernel writes an `int` to `value`.
        unsafe { call(nr::PRCTL, [option, &raw mut value as usize]) }?;
        Some(value)
    })
}

/// Whether the calling thread is known not to be on its alternate signal stack.
pub fn is_off_signal_stack() -> bool {
    let mut stack = [0usize; 3];
    // SAFETY: the kernel writes a `stack_t` to `stack`: an address, flags and a size.
    unsafe { call(nr::SIGALTSTACK, [0, &raw mut stack as usize]) }.is_some() && stack[1] & SS_ONSTACK == 0
}
