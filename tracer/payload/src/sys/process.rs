//! The ids and limits of this process.

use core::ffi::CStr;

use super::call::call;
use super::descriptor::path_in;
use super::file::read_file;
use crate::arch::nr;

const RLIMIT_DATA: usize = 2;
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

pub fn process_group() -> Option<u32> {
    // SAFETY: the call only reads an id. Its argument is 0, for this process.
    unsafe { call(nr::GETPGID, [0]) }.map(|id| id as u32)
}

/// The pid that a pidfd refers to, in the namespace that `/proc` shows and in that process's own.
pub fn pids_of_pidfd(fd: u32) -> Option<[u32; 2]> {
    let path = path_in(b"/proc/self/fdinfo/", fd)?;
    let mut buffer = [0; 256];
    let text = read_file(CStr::from_bytes_until_nul(&path).ok()?, &mut buffer)?;
    let last_number_of = |name: &[u8]| {
        let line = text.split(|&byte| byte == b'\n').find(|line| line.starts_with(name))?;
        let append = |number: u32, &byte: &u8| number.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?);
        line.rsplit(|&byte| byte == b'\t').next()?.iter().try_fold(0, append)
    };
    let outer = last_number_of(b"Pid:")?;
    Some([outer, last_number_of(b"NSpid:").unwrap_or(outer)])
}

pub fn is_thread_of(pid: u32, tid: u32) -> bool {
    // SAFETY: signal 0 is not sent.
    unsafe { call(nr::TGKILL, [pid as usize, tid as usize, 0]) }.is_some()
}

/// `ulimit -l`, in bytes.
pub fn locked_memory_limit() -> Option<usize> {
    limit(RLIMIT_MEMLOCK)
}

/// `ulimit -d`, in bytes.
pub fn data_limit() -> Option<usize> {
    limit(RLIMIT_DATA)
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
