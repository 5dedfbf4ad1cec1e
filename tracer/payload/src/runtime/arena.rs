//! Views of the arena. The control page is mapped at load, and every other view is made from that mapping.

use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use forkline_shm_ring::arena::{Control, MIN_RING_BYTES, PAGE_BYTES, Settings};

use super::{config, mailbox, process};
use crate::arch;
use crate::sys::{self, Mapping};

/// Under `ulimit -v`, a ring or the link table takes at most one part in this many of the address space.
const ADDRESS_SPACE_SHARE: usize = 256;

/// A token is a view's address, with the logarithm of its size in these bits and a ring's generation above it.
const SIZE_MASK: u64 = 63;
const ADDRESS_MASK: u64 = ((1 << arch::ADDRESS_BITS) - 1) & !SIZE_MASK;

/// The address of the control page, or 0.
#[unsafe(link_section = ".data")]
static CONTROL_PAGE: AtomicU64 = AtomicU64::new(0);

/// The pages that a token stands for, unless it is 0.
#[inline(always)]
pub(super) fn extent(token: u64) -> Option<Range<usize>> {
    let address = (token & ADDRESS_MASK) as usize;
    (token != 0).then(|| address..address.wrapping_add(1 << (token & SIZE_MASK)))
}

/// The control page and its address, if this process could reach an arena.
#[inline(always)]
pub fn control_page() -> Option<(Control<'static>, usize)> {
    let address = CONTROL_PAGE.load(Acquire) as usize;
    // SAFETY: the address is 0, or that of a page that stays mapped through the next attach.
    let page = unsafe { (address as *const [AtomicU64; PAGE_BYTES / 8]).as_ref() }?;
    Some((Control::new(page)?, address))
}

/// Maps the control page, unless the tracer has.
pub(super) fn open() {
    if let Some(address) = control_page_from_tracer() {
        CONTROL_PAGE.store(address, Release);
    } else if let Some(page) = map_by_path(0, PAGE_BYTES) {
        page.install(&CONTROL_PAGE, 0);
    }
}

/// Returns the address of the previous control page, or 0.
///
/// # Safety
/// `address` is that of a control page that stays mapped through the next attach.
pub(super) unsafe fn replace_control_page(address: usize) -> usize {
    CONTROL_PAGE.swap(address as u64, Release) as usize
}

fn control_page_from_tracer() -> Option<u64> {
    Some(mailbox::get()?.control_page.load(Relaxed)).filter(|&address| address != 0)
}

/// An arena that the tracer handed over has no path.
fn map_by_path(offset: usize, len: usize) -> Option<Mapping> {
    if control_page_from_tracer().is_some() {
        return None;
    }
    // A program that no tracer saw start may have outlived forkline, and another user's process may have its pid.
    let identity = mailbox::get().is_none().then_some(config::get().arena_identity);
    Mapping::of_file(config::text(&config::get().arena_path)?, identity, offset, len)
}

/// For where a mapping cannot be duplicated, as under Valgrind or a seccomp filter.
fn map_writable_by_path(offset: usize, len: usize) -> Option<Mapping> {
    let view = map_by_path(offset, len)?;
    process::hide_from_children(&view);
    view.make_writable()?;
    Some(view)
}

/// An arena whose supervisor was alive when it was looked up.
pub struct Arena {
    pub control: Control<'static>,
    pub settings: Settings,
    address: usize,
}

impl Arena {
    pub(super) fn get() -> Option<Self> {
        let (control, address) = control_page()?;
        let settings = control.settings().filter(|_| !control.supervisor_gone())?;
        Some(Self { control, settings, address })
    }

    /// Maps the control page and the directory, writable, while `work` runs.
    pub fn with_front<T>(&self, work: impl FnOnce(&[AtomicU64]) -> Option<T>) -> Option<T> {
        // A child that a signal handler forked would come back here, and lack the mapping.
        let _blocked = sys::BlockedSignals::new();
        work(self.map_front()?.words())
    }

    pub(super) fn map_front(&self) -> Option<Mapping> {
        let Some(mut front) = Mapping::duplicate(self.address, PAGE_BYTES) else {
            return map_writable_by_path(0, self.settings.front_bytes());
        };
        process::hide_from_children(&front);
        front.grow_to(self.settings.front_bytes())?;
        front.make_writable()?;
        Some(front)
    }

    /// Maps as much of a slot as the address space allows.
    pub(super) fn map_ring(&self, slot: usize) -> Option<Mapping> {
        let settings = &self.settings;
        let Some(mut view) = Mapping::duplicate(self.address, PAGE_BYTES) else {
            return map_writable_by_path(settings.ring_offset(slot), settings.ring_bytes);
        };
        process::hide_from_children(&view);
        slide(&mut view, settings.ring_offset(slot))?;
        let (mut bytes, affordable) = (settings.ring_bytes, affordable_bytes(sys::address_space_limit()));
        while (bytes > MIN_RING_BYTES && bytes > affordable) || view.grow_to(bytes).is_none() {
            bytes = Some(bytes / 2).filter(|&smaller| smaller >= MIN_RING_BYTES)?;
        }
        view.make_writable()?;
        Some(view)
    }

    /// Maps the link table, which forked children inherit.
    pub(super) fn map_links(&self) -> Option<Mapping> {
        let (offset, bytes) = (self.settings.front_bytes(), self.settings.links_bytes());
        if bytes > affordable_bytes(sys::address_space_limit()) {
            return None;
        }
        let view = match Mapping::duplicate(self.address, PAGE_BYTES) {
            Some(mut view) => {
                slide(&mut view, offset)?;
                view.grow_to(bytes)?;
                view
            }
            None => map_by_path(offset, bytes)?,
        };
        view.make_writable()?;
        Some(view)
    }
}

/// The most that one mapping of the payload's may take under a resource limit.
pub(super) fn affordable_bytes(limit: Option<usize>) -> usize {
    limit.map_or(usize::MAX, |limit| limit / ADDRESS_SPACE_SHARE)
}

/// Moves a view of one page along the file: in one stride, unless `ulimit -v` leaves room only for shorter ones.
fn slide(view: &mut Mapping, mut remaining: usize) -> Option<()> {
    let mut stride = remaining;
    while remaining > 0 {
        stride = stride.min(remaining);
        if view.grow_to(stride + PAGE_BYTES).is_some() {
            view.keep_last(PAGE_BYTES)?;
            remaining -= stride;
        } else {
            stride = Some(stride / 2 / PAGE_BYTES * PAGE_BYTES).filter(|&shorter| shorter > 0)?;
        }
    }
    Some(())
}
