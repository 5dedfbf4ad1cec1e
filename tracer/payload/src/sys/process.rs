//! The ids and limits of this process.

use super::call::call;
use crate::arch::nr;

const RLIMIT_MEMLOCK: usize = 8;
const RLIMIT_AS: usize = 9;

fn id(number: usize) -> Option<u32> {
    // SAFETY: these calls take no arguments and change nothing.
    unsafe { call(number, []) }.map(|id| id as u32)
}

pub fn pid() -> Option<u32> {
    id(nr::GETPID)
}

pub fn parent_pid() -> Option<u32> {
    id(nr::GETPPID)
}

pub fn tid() -> Option<u32> {
    id(nr::GETTID)
}

pub fn is_thread_of(pid: u32, tid: u32) -> bool {
    // SAFETY: signal 0 is not sent.
    unsafe { call(nr::TGKILL, [pid as usize, tid as usize, 0]) }.is_some()
}

/// `ulimit -l`, in bytes.
pub fn locked_memory_limit() -> Option<usize> {
    limit(RLIMIT_MEMLOCK)
}

/// `ulimit -v`, in bytes.
pub fn address_space_limit() -> Option<usize> {
    limit(RLIMIT_AS)
}

fn limit(resource: usize) -> Option<usize> {
    let mut limits = [0usize; 2];
    // SAFETY: the kernel writes two words to `limits`.
    unsafe { call(nr::PRLIMIT64, [0, resource, 0, &raw mut limits as usize]) }.map(|_| limits[0])
}
