//! Questions about the target's own descriptors. None of them changes anything.

use core::ffi::CStr;

use super::call::call;
use super::file::read_link;
use crate::arch::{AT_FDCWD, FileStatus, nr};

const F_GETFL: usize = 3;
const SOL_SOCKET: usize = 1;
const SO_TYPE: usize = 3;
const SO_PEERCRED: usize = 17;
const SOCK_DGRAM: u32 = 2;

/// `struct statx`, which is the same on every CPU.
#[repr(C)]
#[derive(Default)]
struct Statx {
    before_mode: [u32; 7],
    mode: u16,
    inode: u64,
    before_device: [u64; 12],
    device_major: u32,
    device_minor: u32,
    rest: [u64; 14],
}

const _: () = assert!(size_of::<Statx>() == 256);

/// The room for any `sockaddr`.
pub type AddressBuffer = [u8; 128];

/// The descriptor's `O_` flags, or `None` if it is not open.
pub fn flags(fd: i32) -> Option<usize> {
    // SAFETY: this command only reads the flags.
    unsafe { call(nr::FCNTL, [fd as usize, F_GETFL]) }
}

pub fn status(fd: i32) -> Option<FileStatus> {
    let mut status = FileStatus::default();
    // SAFETY: the kernel writes a `struct stat`.
    unsafe { call(nr::FSTAT, [fd as usize, &raw mut status as usize]) }?;
    Some(status)
}

/// Its type, device and inode, from what the kernel has at hand. `fstat` makes NFS write out a file's pages, and hangs
/// if the server does.
pub fn cached_status(fd: i32) -> Option<FileStatus> {
    const EMPTY_PATH_DONT_SYNC: usize = 0x1000 | 0x4000;
    const TYPE_AND_INODE: usize = 0x1 | 0x100;
    let mut found = Statx::default();
    let arguments = [fd as usize, c"".as_ptr() as usize, EMPTY_PATH_DONT_SYNC, TYPE_AND_INODE, &raw mut found as usize];
    // SAFETY: the kernel reads the path, and writes a `struct statx`.
    unsafe { call(nr::STATX, arguments) }?;
    let (major, minor) = (found.device_major, found.device_minor);
    let mut status = FileStatus::default();
    status.mode = found.mode.into();
    status.inode = found.inode;
    // The kernel's `new_encode_dev`, so that the number equals the one from `fstat`.
    status.device = (minor & 0xff | major << 8 | (minor & !0xff) << 12).into();
    Some(status)
}

pub fn inode_at(path: &CStr) -> Option<u64> {
    let mut status = FileStatus::default();
    // SAFETY: the kernel reads the path, and writes a `struct stat`.
    unsafe { call(nr::NEWFSTATAT, [AT_FDCWD, path.as_ptr() as usize, &raw mut status as usize]) }?;
    Some(status.inode)
}

/// The path of the descriptor's file, or a description such as `anon_inode:[eventfd]`.
pub fn target(fd: i32, buffer: &mut [u8]) -> Option<&[u8]> {
    read_link(CStr::from_bytes_until_nul(&path_in(b"/proc/self/fd/", fd as u32)?).ok()?, buffer)
}

/// The path of a descriptor's entry in a folder of `/proc`, with a NUL after it.
pub(super) fn path_in(folder: &[u8], fd: u32) -> Option<[u8; 32]> {
    let mut path = core::array::from_fn(|index| folder.get(index).copied().unwrap_or(0));
    let digit_count = fd.checked_ilog10().unwrap_or(0) as usize + 1;
    let mut rest = fd;
    for digit in path.get_mut(folder.len()..folder.len() + digit_count)?.iter_mut().rev() {
        (*digit, rest) = (b'0' + (rest % 10) as u8, rest / 10);
    }
    Some(path)
}

pub fn own_address(fd: i32, buffer: &mut AddressBuffer) -> Option<&[u8]> {
    address(nr::GETSOCKNAME, fd, buffer)
}

pub fn peer_address(fd: i32, buffer: &mut AddressBuffer) -> Option<&[u8]> {
    address(nr::GETPEERNAME, fd, buffer)
}

fn address(number: usize, fd: i32, buffer: &mut AddressBuffer) -> Option<&[u8]> {
    let mut len = buffer.len() as u32;
    // SAFETY: the kernel writes to `len`, and within `buffer`.
    unsafe { call(number, [fd as usize, buffer.as_mut_ptr() as usize, &raw mut len as usize]) }?;
    buffer.get(..len as usize)
}

pub fn is_datagram_socket(fd: i32) -> Option<bool> {
    Some(socket_option(fd, SO_TYPE)? == SOCK_DGRAM)
}

/// The process that connected the other end of a Unix socket.
pub fn peer_pid(fd: i32) -> Option<u32> {
    socket_option(fd, SO_PEERCRED)
}

/// The first word of the option's value.
fn socket_option(fd: i32, option: usize) -> Option<u32> {
    let (mut value, mut len) = (0u32, 4u32);
    // SAFETY: the kernel writes to `len`, and at most that many bytes to `value`.
    unsafe { call(nr::GETSOCKOPT, [fd as usize, SOL_SOCKET, option, &raw mut value as usize, &raw mut len as usize]) }?;
    Some(value)
}
