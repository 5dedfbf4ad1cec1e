//! What happens when the payload loads, by preload or by a late `dlopen`, and what it keeps in the environment.

use core::ffi::c_char;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use forkline_shm_ring::arena::{Control, PAGE_BYTES};

use crate::handoff::{AT_MAILBOX, INJECTION_VARIABLES, Mailbox};
use crate::sys::Mapping;
use crate::{config, gate, hooks, libc};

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
    mailbox().inspect(|mailbox| restore_environment(mailbox));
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
        restore_environment(mailbox);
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

fn environment_slots() -> impl Iterator<Item = *mut *const c_char> {
    // SAFETY: `environ` is null or a null-terminated array, and the walk stops at the terminator.
    unsafe {
        let first = Some(libc::environ).filter(|slot| !slot.is_null());
        core::iter::successors(first, |slot| Some(slot.wrapping_add(1))).take_while(|slot| !slot.read().is_null())
    }
}

/// Some runtimes find the auxiliary vector just past the array's end. So our `LD_PRELOAD` is either swapped for the
/// user's, or leaves a gap of two words that reads as an entry to be ignored.
fn restore_environment(mailbox: &Mailbox) {
    const AT_IGNORE: usize = 1;
    let [ours, theirs] = [&mailbox.preload_entry, &mailbox.displaced_entry].map(|it| it.load(Relaxed) as *const c_char);
    // SAFETY: these are slots of `environ`, which is writable, and the tracer's strings live as long as the program.
    unsafe {
        let Some(slot) = environment_slots().find(|slot| slot.read() == ours) else { return };
        if !theirs.is_null() {
            slot.write(theirs);
        } else if slot.add(1).read() == ours {
            let later = (2..).take_while(|&index| !slot.add(index).read().is_null()).count();
            slot.copy_from(slot.add(2), later + 1);
            slot.add(later + 1).write(AT_IGNORE as *const c_char);
        }
    }
}

/// `None` if it is unset or empty. The value lasts until the program changes its environment.
pub fn variable<'a>(name: &[u8]) -> Option<&'a [u8]> {
    // SAFETY: it is the end of an entry, which is a C string.
    Some(unsafe { libc::narrow_text(find_variable(name)?) }.bytes).filter(|value| !value.is_empty())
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
    find_variable(name).or_else(injection_path).unwrap_or_default()
}

/// `name` has no NUL.
fn find_variable(name: &[u8]) -> Option<*const c_char> {
    let value_in = |entry: *const c_char| {
        // SAFETY: an entry is a C string, and the comparison stops at its terminator because `name` has no NUL.
        let matches = name.iter().chain(b"=").enumerate().all(|(at, &byte)| unsafe { *entry.add(at) } as u8 == byte);
        matches.then(|| entry.wrapping_add(name.len() + 1))
    };
    // SAFETY: each slot is readable. Another thread's `unsetenv` may have just made it null.
    let mut entries = environment_slots().map(|slot| unsafe { slot.read_volatile() }).filter(|entry| !entry.is_null());
    entries.find_map(value_in).filter(|_| !name.is_empty())
}
