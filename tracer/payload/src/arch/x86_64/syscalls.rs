//! The kernel's interface.

use core::arch::asm;

use crate::arch::common::{AT_FDCWD, PR_GET_TSC};

/// System call numbers.
pub mod nr {
    pub const READ: usize = 0;
    pub(super) const OPEN: usize = 2;
    pub const CLOSE: usize = 3;
    pub const FSTAT: usize = 5;
    pub const MMAP: usize = 9;
    pub const MPROTECT: usize = 10;
    pub const MUNMAP: usize = 11;
    pub const RT_SIGACTION: usize = 13;
    pub const RT_SIGPROCMASK: usize = 14;
    pub const MREMAP: usize = 25;
    pub const MADVISE: usize = 28;
    pub const DUP2: usize = 33;
    pub const GETPID: usize = 39;
    pub const GETSOCKNAME: usize = 51;
    pub const GETPEERNAME: usize = 52;
    pub const GETSOCKOPT: usize = 55;
    pub const EXECVE: usize = 59;
    pub const KILL: usize = 62;
    pub const FCNTL: usize = 72;
    pub(super) const READLINK: usize = 89;
    pub const PTRACE: usize = 101;
    pub const GETPPID: usize = 110;
    pub const GETPGID: usize = 121;
    pub const SIGALTSTACK: usize = 131;
    pub const MLOCK: usize = 149;
    pub const MUNLOCK: usize = 150;
    pub const MLOCKALL: usize = 151;
    pub const PRCTL: usize = 157;
    pub const GETTID: usize = 186;
    pub const FUTEX: usize = 202;
    pub const GETDENTS64: usize = 217;
    pub const CLOCK_NANOSLEEP: usize = 230;
    pub const EXIT_GROUP: usize = 231;
    pub const TGKILL: usize = 234;
    pub(super) const OPENAT: usize = 257;
    pub const NEWFSTATAT: usize = 262;
    pub const FACCESSAT: usize = 269;
    pub const DUP3: usize = 292;
    pub const PRLIMIT64: usize = 302;
    pub const SECCOMP: usize = 317;
    pub const EXECVEAT: usize = 322;
    pub const MLOCK2: usize = 325;
    pub const STATX: usize = 332;
    pub const PIDFD_SEND_SIGNAL: usize = 424;
    pub const CLOSE_RANGE: usize = 436;
    pub const FUTEX_WAITV: usize = 449;
    pub const FUTEX_WAIT: usize = 455;
}

/// How seccomp filters know this CPU.
pub const AUDIT_ARCH: u32 = 0xc000_003e;

/// The kernel's page size.
#[inline(always)]
pub fn page_bytes() -> usize {
    4096
}

/// Has pages to itself, whatever the kernel's page size.
#[repr(C, align(4096))]
pub struct PageAligned<T>(pub T);

/// `struct stat`
#[repr(C)]
#[derive(Default)]
pub struct FileStatus {
    pub device: u64,
    pub inode: u64,
    links: u64,
    pub mode: u32,
    pub owner: u32,
    rest: [u64; 14],
}

/// `struct epoll_event`
#[repr(C, packed)]
#[derive(Clone, Copy)]
pub struct EpollEvent {
    pub events: u32,
    pub data: u64,
}

/// Makes a system call. Returns the kernel's result, with an error as a small negative number.
///
/// # Safety
/// The call must be sound with these arguments.
#[inline]
pub unsafe fn syscall(number: usize, [a, b, c, d, e, f]: [usize; 6]) -> isize {
    let result;
    // SAFETY: these are the registers that the kernel reads and clobbers; the caller vouches for the call.
    unsafe {
        asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
             in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    result
}

/// The number and arguments of the call with which the program's loader opens a file.
pub fn open_call(is_glibc: bool, path: usize, flags: usize) -> (usize, [usize; 3]) {
    if is_glibc { (nr::OPENAT, [AT_FDCWD, path, flags]) } else { (nr::OPEN, [path, flags, 0]) }
}

/// The number and arguments of the call that reads a symbolic link.
pub fn read_link_call(path: usize, buffer: usize, len: usize) -> (usize, [usize; 3]) {
    (nr::READLINK, [path, buffer, len])
}

/// Whether the program's loader makes this call when it loads a library.
pub fn is_loader_call(is_glibc: bool, number: usize) -> bool {
    match number {
        nr::READ | nr::MMAP | nr::MPROTECT | nr::CLOSE => true,
        nr::OPENAT | nr::MUNMAP => is_glibc,
        nr::OPEN => !is_glibc,
        _ => false,
    }
}

/// Whether the calling thread may read the CPU's counter. `get` makes the `prctl` call that reads an option's `int`.
pub fn is_counter_allowed(get: impl FnOnce(usize) -> Option<i32>) -> bool {
    const PR_TSC_ENABLE: i32 = 1;
    get(PR_GET_TSC) == Some(PR_TSC_ENABLE)
}
