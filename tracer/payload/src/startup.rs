//! What happens when the payload loads, by preload or by a late `dlopen`.

use core::ffi::c_char;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use forkline_shm_ring::arena::{Control, PAGE_BYTES};

use crate::handoff::{AT_MAILBOX, INJECTION_VARIABLES, Mailbox};
use crate::sys::Mapping;
use crate::{config, environment, gate, hooks, libc};

// Every program touches these as it loads. The loader has written to the page of .data already, but not to .bss.
#[unsafe(link_section = ".data")]
static STARTED: AtomicBool = AtomicBool::new(false);
#[unsafe(link_section = ".data")]
static MAILBOX: AtomicU64 = AtomicU64::new(0);
/// The address of the control page. Every other view of the arena is made from this one.
#[unsafe(link_section = ".data")]
static ANCHOR: AtomicU64 = AtomicU64::new(0);

#[cfg(in_target)]
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = construct;

extern "C" fn construct() {
    start();
    // A hook may have started us before libc had set `environ`.
    mailbox().inspect(|mailbox| environment::remove_preload(mailbox));
    hooks::examine_libraries(0);
}

/// Other libraries' constructors run before ours and may call a hook, so each way in calls this too.
pub fn start() {
    if STARTED.load(Acquire) {
        return;
    }
    MAILBOX.store(libc::auxiliary_value(AT_MAILBOX), Relaxed);
    // Open the arena now: by its first event, the process may have changed its user, its root or its limits.
    match mailbox().map_or(0, |mailbox| mailbox.anchor.load(Relaxed)) {
        0 => drop(map_arena(0, PAGE_BYTES).map(|page| page.install(&ANCHOR, 0))),
        given => ANCHOR.store(given, Release),
    }
    if let Some((_, anchor)) = anchor() {
        // SAFETY: only an attach unmaps a control page.
        unsafe { gate::use_control_page(anchor) };
    }
    if let Some(mailbox) = mailbox() {
        environment::remove_preload(mailbox);
        mailbox.environ.store(&raw const libc::environ as u64, Relaxed);
    }
    STARTED.store(true, Release);
}

/// Takes up with a tracer that has attached. Returns the address of the control page that there was, or 0.
///
/// # Safety
/// The mailbox's anchor is a control page, and the one that is returned stays mapped until the next call.
pub unsafe fn start_again(mailbox: &'static Mailbox) -> usize {
    let anchor = mailbox.anchor.load(Relaxed);
    mailbox.environ.store(&raw const libc::environ as u64, Relaxed);
    MAILBOX.store(core::ptr::from_ref(mailbox) as u64, Release);
    let former = ANCHOR.swap(anchor, Release);
    // SAFETY: the caller's promise.
    unsafe { gate::use_control_page(anchor as usize) };
    former as usize
}

/// Maps part of the arena by its path. An arena that the tracer handed over has none.
pub fn map_arena(offset: usize, len: usize) -> Option<Mapping> {
    if mailbox().is_some_and(|mailbox| mailbox.anchor.load(Relaxed) != 0) {
        return None;
    }
    Mapping::of_file(config::text(&config::get().arena_path)?, offset, len)
}

pub fn mailbox() -> Option<&'static Mailbox> {
    // SAFETY: 0, or a mailbox that is static or above the first stack frame, and so lives as long as the program.
    unsafe { (MAILBOX.load(Relaxed) as *const Mailbox).as_ref() }
}

/// The control page and its address, if this process could reach an arena.
pub fn anchor() -> Option<(Control<'static>, usize)> {
    let address = ANCHOR.load(Acquire) as usize;
    // SAFETY: 0, or a page that stays mapped through the next attach.
    let page = unsafe { (address as *const [AtomicU64; PAGE_BYTES / 8]).as_ref() }?;
    Some((Control::new(page)?, address))
}

/// NVTX and CUDA read their variables at their first call, and by then a worker may have cleared its environment.
#[cfg_attr(in_target, unsafe(no_mangle))]
pub unsafe extern "C" fn getenv(name: *const c_char) -> *const c_char {
    // SAFETY: `getenv` takes a C string.
    let name = unsafe { libc::narrow_text(name) }.bytes;
    let injection_path = || {
        let index = INJECTION_VARIABLES.iter().position(|variable| variable.as_bytes() == name)?;
        start();
        Some(mailbox()?.injection_paths.get(index)?.load(Relaxed) as *const c_char)
    };
    environment::find(name).or_else(injection_path).unwrap_or_default()
}
