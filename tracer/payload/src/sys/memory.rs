//! Mappings and their protection.

use core::ffi::CStr;
use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

use super::call::call;
use super::file::File;
use super::mlock::unlock;
use crate::arch::{self, PageAligned, nr};

const O_RDWR: usize = 2;
const PROT_NONE: usize = 0;
const PROT_READ: usize = 1;
const PROT_READ_WRITE: usize = 3;
const PROT_EXEC: usize = 4;
const MAP_SHARED: usize = 1;
const MAP_PRIVATE_ANONYMOUS: usize = 0x22;
const MAP_NORESERVE: usize = 0x4000;
const MAP_FIXED: usize = 0x10;
const MAP_FIXED_NOREPLACE: usize = 0x10_0000;
const MREMAP_MAYMOVE: usize = 1;
const MADV_DONTFORK: usize = 10;
const MADV_WIPEONFORK: usize = 18;

/// The start of the page that `address` is in.
pub fn page_start(address: usize) -> usize {
    address & !(arch::page_bytes() - 1)
}

/// The pages that the payload's own code and data occupy.
pub fn own_pages() -> Range<usize> {
    let Range { start, end } = arch::own_extent();
    start..page_start(end.wrapping_add(arch::page_bytes() - 1))
}

/// Maps zeroed pages that are never unmapped. Without `may_replace`, it fails if anything is mapped there.
///
/// # Safety
/// With `may_replace`, nothing needs what the pages hold.
pub unsafe fn map_blank(pages: Range<usize>, may_replace: bool) {
    let flags = MAP_PRIVATE_ANONYMOUS | MAP_NORESERVE | if may_replace { MAP_FIXED } else { MAP_FIXED_NOREPLACE };
    // SAFETY: the call fills a hole, or replaces only pages that the caller says nothing needs.
    unsafe { call(nr::MMAP, [pages.start, pages.len(), PROT_READ_WRITE, flags, usize::MAX]) };
}

/// Runs `write` with the pages of `bytes` made writable.
///
/// # Safety
/// The pages are read-only, and executable exactly if `is_executable`.
pub unsafe fn with_writable(bytes: Range<usize>, is_executable: bool, write: impl FnOnce()) -> Option<()> {
    let (start, kept) = (page_start(bytes.start), if is_executable { PROT_EXEC } else { 0 });
    // SAFETY: the pages lose no permission meanwhile, and end as they began.
    let protect = |access| unsafe { call(nr::MPROTECT, [start, bytes.end.wrapping_sub(start), access | kept]) };
    protect(PROT_READ_WRITE)?;
    write();
    protect(PROT_READ);
    Some(())
}

/// Has the kernel zero these pages in every forked child.
///
/// # Safety
/// All zeros must be a valid `T`, and `pages` must be anonymous memory.
pub unsafe fn wipe_on_fork<T>(pages: &'static PageAligned<T>) -> Option<()> {
    // SAFETY: only a child sees the change, and zeros are a valid `T`.
    unsafe { call(nr::MADVISE, [core::ptr::from_ref(pages) as usize, size_of_val(pages), MADV_WIPEONFORK]) }.map(drop)
}

/// # Safety
/// Nothing uses the pages again.
pub unsafe fn unmap(address: usize, len: usize) {
    // SAFETY: the caller says that nothing uses the pages again.
    unsafe { call(nr::MUNMAP, [address, len]) };
}

/// Pages that are unmapped on drop.
pub struct Mapping {
    address: usize,
    len: usize,
}

impl Mapping {
    pub fn anonymous(len: usize) -> Option<Self> {
        Self::anonymous_near(0, len)
    }

    /// At `hint` if that is free, and otherwise anywhere.
    pub fn anonymous_near(hint: usize, len: usize) -> Option<Self> {
        // The second flag also keeps the kernel from merging the pages with the target's.
        let flags = MAP_PRIVATE_ANONYMOUS | MAP_NORESERVE;
        // SAFETY: the kernel picks an unused address.
        let address = unsafe { call(nr::MMAP, [hint, len, PROT_READ_WRITE, flags, usize::MAX]) }?;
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

    /// The kernel also brings the instruction cache up to date.
    pub fn make_executable(&self) -> Option<()> {
        self.protect(PROT_READ | PROT_EXEC)
    }

    fn protect(&self, protection: usize) -> Option<()> {
        // SAFETY: permissions are taken away only from a view that has yet to be used.
        unsafe { call(nr::MPROTECT, [self.address, self.len, protection]) }.map(drop)
    }

    /// Leaves the pages out of forked children.
    pub fn hide_from_children(&self) {
        // SAFETY: the advice changes nothing in this process, and no child uses the pages.
        unsafe { call(nr::MADVISE, [self.address, self.len, MADV_DONTFORK]) };
    }

    /// Returns the address of the pages, which are now never unmapped.
    pub fn leak(self) -> usize {
        core::mem::ManuallyDrop::new(self).address
    }

    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the pages are mapped while `self` lives, and atomics allow for other writers.
        unsafe { core::slice::from_raw_parts(self.address as *const AtomicU64, self.len / 8) }
    }

    /// Stores the address in `slot`, with `tag` in its unused bits, unless another thread filled `slot` first. Returns
    /// whether it did; if so, the pages stay mapped.
    pub fn install(self, slot: &AtomicU64, tag: u64) -> bool {
        let won = slot.compare_exchange(0, self.address as u64 | tag, AcqRel, Acquire).is_ok();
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
