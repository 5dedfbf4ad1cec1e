//! The kernel's interface.

use core::arch::asm;

use super::elf::getauxval;
use crate::arch::common::{AT_FDCWD, PR_GET_TSC, PR_TSC_SIGSEGV};

/// System call numbers.
pub mod nr {
    pub const DUP3: usize = 24;
    pub const FCNTL: usize = 25;
    pub const FACCESSAT: usize = 48;
    pub(super) const OPENAT: usize = 56;
    pub const CLOSE: usize = 57;
    pub const GETDENTS64: usize = 61;
    pub const READ: usize = 63;
    pub(super) const READLINKAT: usize = 78;
    pub const NEWFSTATAT: usize = 79;
    pub const FSTAT: usize = 80;
    pub const EXIT_GROUP: usize = 94;
    pub const FUTEX: usize = 98;
    pub const CLOCK_NANOSLEEP: usize = 115;
    pub const PTRACE: usize = 117;
    pub const KILL: usize = 129;
    pub const TGKILL: usize = 131;
    pub const SIGALTSTACK: usize = 132;
    pub const RT_SIGACTION: usize = 134;
    pub const RT_SIGPROCMASK: usize = 135;
    pub const GETPGID: usize = 155;
    pub const PRCTL: usize = 167;
    pub const GETPID: usize = 172;
    pub const GETPPID: usize = 173;
    pub const GETTID: usize = 178;
    pub const GETSOCKNAME: usize = 204;
    pub const GETPEERNAME: usize = 205;
    pub const GETSOCKOPT: usize = 209;
    pub const MUNMAP: usize = 215;
    pub const MREMAP: usize = 216;
    pub const EXECVE: usize = 221;
    pub const MMAP: usize = 222;
    pub const MPROTECT: usize = 226;
    pub const MLOCK: usize = 228;
    pub const MUNLOCK: usize = 229;
    pub const MLOCKALL: usize = 230;
    pub const MADVISE: usize = 233;
    pub const PRLIMIT64: usize = 261;
    pub const SECCOMP: usize = 277;
    pub const EXECVEAT: usize = 281;
    pub const MLOCK2: usize = 284;
    pub const STATX: usize = 291;
    pub const PIDFD_SEND_SIGNAL: usize = 424;
    pub const CLOSE_RANGE: usize = 436;
    pub const FUTEX_WAITV: usize = 449;
    pub const FUTEX_WAIT: usize = 455;
    /// This CPU has no such call, and no `int` has this value.
    pub const DUP2: usize = 1 << 32;
}

pub const AUDIT_ARCH: u32 = 0xc000_00b7;

/// 4, 16 or 64 kB, as the kernel was built.
pub fn page_bytes() -> usize {
    const AT_PAGESZ: u64 = 6;
    (getauxval(AT_PAGESZ) as usize).max(4096)
}

#[repr(C, align(65536))]
pub struct PageAligned<T>(pub T);

/// `struct stat`
#[repr(C)]
#[derive(Default)]
pub struct FileStatus {
    pub device: u64,
    pub inode: u64,
    pub mode: u32,
    links: u32,
    pub owner: u32,
    rest: [u32; 25],
}

/// `struct epoll_event`, which is not packed here.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct EpollEvent {
    pub events: u32,
    pub data: u64,
}

/// # Safety
/// The call must be sound with these arguments.
#[inline]
pub unsafe fn syscall(number: usize, [a, b, c, d, e, f]: [usize; 6]) -> isize {
    let result;
    // SAFETY: a restart may change x8 or x16, and nothing else is clobbered; the caller vouches for the call.
    unsafe {
        asm!("svc #0", inlateout("x8") number => _, inlateout("x0") a => result, in("x1") b, in("x2") c, in("x3") d,
             in("x4") e, in("x5") f, out("x16") _, options(nostack));
    }
    result
}

pub fn open_call(_is_glibc: bool, path: usize, flags: usize) -> (usize, [usize; 3]) {
    (nr::OPENAT, [AT_FDCWD, path, flags])
}

pub fn read_link_call(path: usize, buffer: usize, len: usize) -> (usize, [usize; 4]) {
    (nr::READLINKAT, [AT_FDCWD, path, buffer, len])
}

pub fn is_loader_call(is_glibc: bool, number: usize) -> bool {
    matches!(number, nr::OPENAT | nr::READ | nr::MMAP | nr::MPROTECT | nr::CLOSE) || (is_glibc && number == nr::MUNMAP)
}

/// Before Linux 6.12 the option is unknown, and the counter cannot be denied.
pub fn is_counter_allowed(get: impl FnOnce(usize) -> Option<i32>) -> bool {
    get(PR_GET_TSC) != Some(PR_TSC_SIGSEGV as i32)
}
