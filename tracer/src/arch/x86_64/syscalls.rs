//! System calls: their instruction, the numbers that not every CPU has, and the numbering of 32-bit programs.

use libc::c_long;
use memchr::memmem;

/// `syscall`
pub const SYSCALL_CODE: &[u8] = b"\x0f\x05";
/// `int 0x80`
pub(super) const SYSCALL_CODE_32: &[u8] = b"\xcd\x80";
/// Which argument of `clone` has the flags.
pub const CLONE_FLAGS_ARGUMENT: usize = 0;

pub const SYS_EPOLL_WAIT: c_long = libc::SYS_epoll_wait;
pub const SYS_FORK: c_long = libc::SYS_fork;
pub const SYS_IO_PGETEVENTS: c_long = 333;
pub const SYS_OPEN: c_long = libc::SYS_open;
pub const SYS_POLL: c_long = libc::SYS_poll;
pub const SYS_SELECT: c_long = libc::SYS_select;
pub const SYS_VFORK: c_long = libc::SYS_vfork;

/// The calls that the tracer looks for or makes in a 32-bit program: the native number, and the 32-bit one.
pub(super) const NUMBERS_32: &[(c_long, u64)] = &[
    (libc::SYS_fork, 2),
    (libc::SYS_read, 3),
    (libc::SYS_write, 4),
    (libc::SYS_close, 6),
    (libc::SYS_execve, 11),
    (libc::SYS_ioctl, 54),
    (libc::SYS_clone, 120),
    (libc::SYS_readv, 145),
    (libc::SYS_writev, 146),
    (libc::SYS_prctl, 172),
    (libc::SYS_rt_sigtimedwait, 177),
    (libc::SYS_pread64, 180),
    (libc::SYS_pwrite64, 181),
    (libc::SYS_sendfile, 187),
    (libc::SYS_vfork, 190),
    (libc::SYS_getdents64, 220),
    (libc::SYS_sendfile, 239),
    (libc::SYS_io_getevents, 247),
    (libc::SYS_epoll_wait, 256),
    (libc::SYS_ppoll, 309),
    (libc::SYS_splice, 313),
    (libc::SYS_epoll_pwait, 319),
    (libc::SYS_preadv, 333),
    (libc::SYS_pwritev, 334),
    (libc::SYS_recvmmsg, 337),
    (libc::SYS_sendmmsg, 345),
    (libc::SYS_getrandom, 355),
    (libc::SYS_connect, 362),
    (libc::SYS_accept4, 364),
    (libc::SYS_getsockopt, 365),
    (libc::SYS_sendto, 369),
    (libc::SYS_sendmsg, 370),
    (libc::SYS_recvfrom, 371),
    (libc::SYS_recvmsg, 372),
    (libc::SYS_copy_file_range, 377),
    (libc::SYS_preadv2, 378),
    (libc::SYS_pwritev2, 379),
    (libc::SYS_recvmmsg, 417),
    (libc::SYS_io_uring_enter, 426),
    (libc::SYS_clone3, 435),
];

pub(super) const SOCKETCALL_32: u64 = 102;
/// The operations of `socketcall`: the number of each, the native call that does the same, and its argument count.
pub(super) const SOCKET_OPERATIONS: [(u64, c_long, usize); 11] = [
    (3, libc::SYS_connect, 3),
    (5, libc::SYS_accept4, 3),
    (9, libc::SYS_sendto, 4),
    (10, libc::SYS_recvfrom, 4),
    (11, libc::SYS_sendto, 6),
    (12, libc::SYS_recvfrom, 6),
    (16, libc::SYS_sendmsg, 3),
    (17, libc::SYS_recvmsg, 3),
    (18, libc::SYS_accept4, 4),
    (19, libc::SYS_recvmmsg, 5),
    (20, libc::SYS_sendmmsg, 4),
];

/// Whether `code` seems to have both a `syscall` instruction and the number of a call that installs a seccomp filter.
pub fn may_install_seccomp_filter(code: &[u8]) -> bool {
    // Before a zero, the two bytes are part of an offset.
    let has_instruction = memmem::find_iter(code, SYSCALL_CODE).any(|at| code.get(at + 2) != Some(&0));
    let has_number = |number: c_long| memmem::find(code, &(number as u32).to_le_bytes()).is_some();
    has_instruction && (has_number(libc::SYS_seccomp) || has_number(libc::SYS_prctl))
}
