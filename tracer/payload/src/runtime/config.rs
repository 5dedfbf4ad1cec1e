//! What the supervisor has asked for. It writes that into the payload's bytes, so it is there however the payload came.

use core::cell::UnsafeCell;
use core::ffi::CStr;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64};

use crate::arch;
use crate::handoff::Config;

static CONFIG: Config = Config::BLANK;

/// In .data for the reason that `startup` gives.
#[unsafe(link_section = ".data")]
static REPLACEMENT: AtomicPtr<Config> = AtomicPtr::new(core::ptr::null_mut());

static ATTACHES: AtomicU64 = AtomicU64::new(0);

struct Copy(UnsafeCell<MaybeUninit<Config>>);

// SAFETY: see `replace`.
unsafe impl Sync for Copy {}

#[inline(always)]
pub fn get() -> &'static Config {
    // SAFETY: it is null, or a static that has been filled in.
    unsafe { REPLACEMENT.load(Acquire).as_ref() }.unwrap_or_else(|| arch::opaque(&CONFIG))
}

/// How many there have been, in this process and before its fork.
pub fn attaches() -> u64 {
    ATTACHES.load(Acquire)
}

pub fn count_attach() {
    ATTACHES.fetch_add(1, Release);
}

/// For each attach. Two copies take turns, so the one that hooks may be reading stays as it is.
///
/// # Safety
/// No other call of this is under way.
pub unsafe fn replace(config: &Config) {
    static COPIES: [Copy; 2] = [const { Copy(UnsafeCell::new(MaybeUninit::uninit())) }; 2];
    let [first, second] = COPIES.each_ref().map(|copy| copy.0.get().cast::<Config>());
    let spare = if REPLACEMENT.load(Acquire) == first { second } else { first };
    // SAFETY: nothing has used the spare since the attach before the last.
    unsafe { spare.copy_from_nonoverlapping(config, 1) };
    REPLACEMENT.store(spare, Release);
}

/// `None` if the field is empty.
pub fn text(field: &[u8]) -> Option<&CStr> {
    CStr::from_bytes_until_nul(field).ok().filter(|text| !text.is_empty())
}

pub fn bytes(field: &[u8]) -> &[u8] {
    text(field).map_or(&[], CStr::to_bytes)
}
