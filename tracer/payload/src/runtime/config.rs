//! The user's options. The tracer writes them into the payload's bytes, so they are there however it was loaded.

use core::cell::UnsafeCell;
use core::ffi::CStr;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64};

use super::abi::Config;
use crate::arch;

static CONFIG: Config = Config::BLANK;

/// The options of the latest attach, or null.
#[unsafe(link_section = ".data")]
static REPLACEMENT: AtomicPtr<Config> = AtomicPtr::new(core::ptr::null_mut());

static ATTACHES: AtomicU64 = AtomicU64::new(0);

struct Slot(UnsafeCell<MaybeUninit<Config>>);

// SAFETY: only `replace` writes a slot, and only one that no hook is reading.
unsafe impl Sync for Slot {}

#[inline(always)]
pub fn get() -> &'static Config {
    // SAFETY: the pointer is null, or to a slot that has been filled in.
    unsafe { REPLACEMENT.load(Acquire).as_ref() }.unwrap_or_else(|| arch::opaque(&CONFIG))
}

/// How many times a tracer has attached, to this process or to an ancestor before the fork.
pub fn attach_count() -> u64 {
    ATTACHES.load(Acquire)
}

pub fn count_attach() {
    ATTACHES.fetch_add(1, Release);
}

/// Switches to the options of a new attach. Two slots take turns, so the one that hooks may be reading stays intact.
///
/// # Safety
/// No other call of this is under way.
pub unsafe fn replace(config: &Config) {
    static SLOTS: [Slot; 2] = [const { Slot(UnsafeCell::new(MaybeUninit::uninit())) }; 2];
    let [first, second] = SLOTS.each_ref().map(|slot| slot.0.get().cast::<Config>());
    let spare = if REPLACEMENT.load(Acquire) == first { second } else { first };
    // SAFETY: nothing has used the spare since the attach before the last.
    unsafe { spare.copy_from_nonoverlapping(config, 1) };
    REPLACEMENT.store(spare, Release);
}

/// The text in one of the options' fields, or `None` if it is empty.
pub fn text(field: &[u8]) -> Option<&CStr> {
    CStr::from_bytes_until_nul(field).ok().filter(|text| !text.is_empty())
}

pub fn bytes(field: &[u8]) -> &[u8] {
    text(field).map_or(&[], CStr::to_bytes)
}
