//! The payload's own system calls. They bypass libc, so they leave `errno` alone and are no cancellation points, and
//! each is first run past the seccomp filters that the target is known to have.

mod bpf;
pub mod filters;
mod locks;
mod threads;

use core::ffi::{CStr, c_char};
use core::ops::Range;
use core::sync::atomic::AtomicU64;

use forkline_shm_ring::arena::PAGE_BYTES;

pub use self::locks::*;
pub use self::threads::*;
use crate::arch::{self, nr};
use crate::libc;

const AT_FDCWD: usize = -100isize as usize;
const O_RDWR: usize = 2;
const O_CLOEXEC: usize = 0o2000000;
const PROT_NONE: usize = 0;
const PROT_READ: usize = 1;
const PROT_READ_WRITE: usize = 3;
const PROT_EXEC: usize = 4;
const MAP_SHARED: usize = 1;
const MAP_PRIVATE_ANONYMOUS: usize = 0x22;
const MAP_NORESERVE: usize = 0x4000;
const MAP_FIXED: usize = 0x10;
const MAP_FIXED_NOREPLACE: usize = 0x10_0000;
const SS_ONSTACK: usize = 1;
const MREMAP_MAYMOVE: usize = 1;
const MADV_DONTFORK: usize = 10;
const MADV_WIPEONFORK: usize = 18;
const RLIMIT_AS: usize = 9;
const CLOCK_MONOTONIC: usize = 1;

/// # Safety
/// The call must be sound with these arguments.
unsafe fn call<const N: usize>(number: usize, given: [usize; N]) -> Option<usize> {
    let arguments = core::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    // SAFETY: the caller's promise.
    let result = filters::permits(number, &arguments).then(|| unsafe { arch::syscall(number, arguments) })?;
    usize::try_from(result).ok()
}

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

pub fn sleep_micros(micros: u32) {
    let time = [0, i64::from(micros) * 1000];
    // SAFETY: the kernel only reads `time`.
    unsafe { call(nr::CLOCK_NANOSLEEP, [CLOCK_MONOTONIC, 0, &raw const time as usize]) };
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

/// False if there is no telling.
pub fn may_read_cpu_counter() -> bool {
    const PR_GET_TSC: usize = 25;
    const PR_TSC_ENABLE: i32 = 1;
    let mut mode = 0;
    // SAFETY: the kernel writes an `int` to `mode`.
    unsafe { call(nr::PRCTL, [PR_GET_TSC, &raw mut mode as usize]) }.is_some() && mode == PR_TSC_ENABLE
}

/// False if there is no telling.
pub fn is_off_signal_stack() -> bool {
    let mut stack = [0usize; 3];
    // SAFETY: the kernel writes a `stack_t` to `stack`: an address, flags and a size.
    unsafe { call(nr::SIGALTSTACK, [0, &raw mut stack as usize]) }.is_some() && stack[1] & SS_ONSTACK == 0
}

/// Maps blank pages for good. Unless it `may_replace` what is there, it maps them only into a hole.
///
/// # Safety
/// If it may replace them, nothing needs what the pages hold.
pub unsafe fn map_blank(pages: Range<usize>, may_replace: bool) {
    let flags = MAP_PRIVATE_ANONYMOUS | MAP_NORESERVE | if may_replace { MAP_FIXED } else { MAP_FIXED_NOREPLACE };
    // SAFETY: the caller's promise.
    unsafe { call(nr::MMAP, [pages.start, pages.len(), PROT_READ_WRITE, flags, usize::MAX]) };
}

/// # Safety
/// The pages of `bytes` are readable, executable if this says so, and no more.
pub unsafe fn with_writable(bytes: Range<usize>, is_executable: bool, write: impl FnOnce()) -> Option<()> {
    let (start, kept) = (bytes.start & !(PAGE_BYTES - 1), if is_executable { PROT_EXEC } else { 0 });
    // SAFETY: the pages lose no permission meanwhile, and end as they began.
    let protect = |access| unsafe { call(nr::MPROTECT, [start, bytes.end.wrapping_sub(start), access | kept]) };
    protect(PROT_READ_WRITE)?;
    write();
    protect(PROT_READ);
    Some(())
}

pub fn exists(path: &CStr) -> bool {
    exists_at(path.as_ptr())
}

pub fn exists_at(path: *const c_char) -> bool {
    // SAFETY: the kernel checks the address, and only reads it.
    unsafe { call(nr::FACCESSAT, [AT_FDCWD, path as usize]) }.is_some()
}

pub fn read_link<'a>(path: &CStr, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    // SAFETY: the kernel writes within `buffer`.
    let len = unsafe { call(nr::READLINK, [path.as_ptr() as usize, buffer.as_mut_ptr() as usize, buffer.len()]) }?;
    buffer.get(..len)
}

/// As much of the file as one read gives.
pub fn read_file<'a>(path: &CStr, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    File::open(path, 0)?.read(buffer)
}

struct File(usize);

impl File {
    /// By the call that the program's loader uses.
    fn open(path: &CStr, flags: usize) -> Option<Self> {
        let (path, flags) = (path.as_ptr() as usize, flags | O_CLOEXEC);
        // SAFETY: the kernel only reads `path`.
        unsafe {
            if libc::is_glibc() { call(nr::OPENAT, [AT_FDCWD, path, flags]) } else { call(nr::OPEN, [path, flags]) }
        }
        .map(Self)
    }

    fn read<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        // SAFETY: the kernel writes within `buffer`.
        let len = unsafe { call(nr::READ, [self.0, buffer.as_mut_ptr() as usize, buffer.len()]) }?;
        buffer.get(..len)
    }

    /// Its device, inode and owner.
    fn identity(&self) -> Option<[u64; 3]> {
        let mut status = arch::FileStatus::default();
        // SAFETY: the kernel writes a `struct stat`.
        unsafe { call(nr::FSTAT, [self.0, &raw mut status as usize]) }?;
        Some([status.device, status.inode, status.owner.into()])
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this value's own.
        unsafe { call(nr::CLOSE, [self.0]) };
    }
}

/// Has the kernel zero these pages in every forked child.
///
/// # Safety
/// All zeros must be a valid `T`, and `T` must fill whole pages of anonymous memory.
pub unsafe fn wipe_on_fork<T>(pages: &'static T) -> Option<()> {
    // SAFETY: the caller's promise.
    unsafe { call(nr::MADVISE, [pages as *const T as usize, size_of::<T>(), MADV_WIPEONFORK]) }.map(drop)
}

/// # Safety
/// Nothing uses the pages again.
pub unsafe fn unmap(address: usize, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { call(nr::MUNMAP, [address, len]) };
}

/// Pages that are unmapped on drop.
pub struct Mapping {
    address: usize,
    len: usize,
}

impl Mapping {
    pub fn anonymous(len: usize) -> Option<Self> {
        // SAFETY: the kernel picks an unused address.
        let address = unsafe { call(nr::MMAP, [0, len, PROT_READ_WRITE, MAP_PRIVATE_ANONYMOUS, usize::MAX]) }?;
        Some(Self { address, len })
    }

    /// Part of a file, read-only, though it may be made writable later. It fails for a file with another `identity`.
    pub fn of_file(path: &CStr, identity: Option<[u64; 3]>, offset: usize, len: usize) -> Option<Self> {
        let file = File::open(path, O_RDWR).filter(|file| identity.is_none() || file.identity() == identity)?;
        // SAFETY: the kernel picks an unused address.
        let address = unsafe { call(nr::MMAP, [0, len, PROT_READ, MAP_SHARED, file.0, offset]) }?;
        Some(Self { address, len })
    }

    /// A second view of the file behind the shared mapping at `original`, from the same offset and of any length.
    /// It needs no descriptor and no path, so no namespace, limit or change of user stands in its way.
    /// It cannot be used until it is made writable.
    pub fn duplicate(original: usize, len: usize) -> Option<Self> {
        // SAFETY: an old length of 0 leaves the original in place, and the kernel picks an unused address.
        let address = unsafe { call(nr::MREMAP, [original, 0, len, MREMAP_MAYMOVE]) }?;
        let view = Self { address, len };
        // After a raw `mlockall`, the view would count against the target's limit, and be filled as it grew.
        unlock(address..address + len);
        view.protect(PROT_NONE).map(|()| view)
    }

    /// Extends the view further into the file.
    pub fn grow_to(&mut self, len: usize) -> Option<()> {
        // SAFETY: `&mut self` shows that nothing borrows the pages that may move.
        self.address = unsafe { call(nr::MREMAP, [self.address, self.len, len, MREMAP_MAYMOVE]) }?;
        self.len = len;
        Some(())
    }

    /// Unmaps all but the last `len` bytes.
    pub fn keep_last(&mut self, len: usize) -> Option<()> {
        let front = self.len.checked_sub(len)?;
        // SAFETY: `&mut self` shows that nothing borrows the pages that go.
        unsafe { call(nr::MUNMAP, [self.address, front]) }?;
        (self.address, self.len) = (self.address + front, len);
        Some(())
    }

    pub fn make_writable(&self) -> Option<()> {
        self.protect(PROT_READ_WRITE)
    }

    fn protect(&self, protection: usize) -> Option<()> {
        // SAFETY: permissions are taken away only from a view that has yet to be used.
        unsafe { call(nr::MPROTECT, [self.address, self.len, protection]) }.map(drop)
    }

    pub fn hide_from_children(&self) {
        // SAFETY: it changes nothing in this process, and no child uses the pages.
        unsafe { call(nr::MADVISE, [self.address, self.len, MADV_DONTFORK]) };
    }

    pub fn address(&self) -> usize {
        self.address
    }

    /// Returns the address of pages that now stay for ever.
    pub fn leak(self) -> usize {
        core::mem::ManuallyDrop::new(self).address
    }

    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the pages are mapped while `self` lives, and atomics allow for other writers.
        unsafe { core::slice::from_raw_parts(self.address as *const AtomicU64, self.len / 8) }
    }

    /// Stores the address, plus `tag` in its unused bits, unless another thread filled `slot` first. The winner's
    /// pages stay mapped for ever. Returns whether this one won.
    pub fn install(self, slot: &AtomicU64, tag: u64) -> bool {
        use core::sync::atomic::Ordering::{AcqRel, Acquire};
        let won = slot.compare_exchange(0, self.address() as u64 | tag, AcqRel, Acquire).is_ok();
        if won {
            core::mem::forget(self);
        }
        won
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the pages are this value's own.
        unsafe { unmap(self.address, self.len) };
    }
}
