//! What happens when the payload loads, by preload or by a late `dlopen`.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use forkline_shm_ring::arena::{Control, PAGE_BYTES};

use crate::handoff::{AT_MAILBOX, Mailbox};
use crate::link::Link;
use crate::sys::{Mapping, filters};
use crate::{arch, config, elf, environment, fork, gate, hooks, libc, stand_ins};

// Every program touches these as it loads. The loader has written to the page of .data already, but not to .bss.
#[unsafe(link_section = ".data")]
static STARTED: AtomicBool = AtomicBool::new(false);
#[unsafe(link_section = ".data")]
static IS_SETTLED: AtomicBool = AtomicBool::new(false);
/// The payload's constructor is the last library's, and counts as the first of these.
#[unsafe(link_section = ".data")]
static STARTS_SINCE_OURS: AtomicU64 = AtomicU64::new(0);
const FIRST_DLOPEN: u64 = 2;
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
    settle();
    STARTS_SINCE_OURS.store(1, Relaxed);
    // A hook may have started us before libc had set `environ`.
    mailbox().inspect(|mailbox| environment::remove_preload(mailbox));
    hooks::examine_libraries(0);
}

arch::with_caller!(
    /// Under glibc, every library calls this if anybody defines it, just before its constructors. It is meant for
    /// gprof, and it tells us of each `dlopen` with no hook on that, whose result depends on who calls it.
    #[cfg_attr(in_target, unsafe(export_name = "__gmon_start__"))]
    gmon_start() => on_library_start
);

extern "C" fn on_library_start(address_in_library: usize) {
    settle();
    // The program's own start calls this too, once.
    if STARTS_SINCE_OURS.load(Relaxed) > 0 && STARTS_SINCE_OURS.fetch_add(1, Relaxed) == FIRST_DLOPEN {
        mailbox().inspect(|mailbox| mailbox.may_filter_unseen.store(1, Relaxed));
        get_ring_early();
    }
    hooks::examine_libraries(address_in_library);
}

/// What must be done before the program's own code runs, and can be only once the loader has relocated it.
fn settle() {
    if IS_SETTLED.swap(true, Relaxed) {
        return;
    }
    let errno = libc::errno();
    start();
    stand_ins::withdraw_misplaced();
    match mailbox() {
        Some(_) => fork::watch(),
        None => fork::watch_if_safe_within_fork(),
    }
    if mailbox().is_some_and(|mailbox| mailbox.may_filter_unseen.load(Relaxed) != 0) || elf::has_other_libraries() {
        get_ring_early();
    }
    libc::set_errno(errno);
}

/// Getting a ring takes system calls, and a filter that was installed by a raw instruction may kill for those. So a
/// process that may come to have one gets its ring while the tracer's word on its filters holds. The rest wait for their
/// first event, and a brief one may need none.
pub fn get_ring_early() {
    if mailbox().is_some() {
        Link::get();
    }
}

/// Other libraries' constructors run before ours and may call a hook, so each way in calls this too.
pub fn start() {
    if STARTED.load(Acquire) {
        return;
    }
    MAILBOX.store(libc::auxiliary_value(AT_MAILBOX), Relaxed);
    if mailbox().is_some_and(|mailbox| mailbox.filters_at_exec.load(Relaxed) > 0) {
        filters::allow_only_loader_calls();
    }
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
        describe_self(mailbox);
    }
    STARTED.store(true, Release);
}

fn describe_self(mailbox: &Mailbox) {
    let ([start, end], code) = (&mailbox.code, elf::own_pages());
    start.store(code.start as u64, Relaxed);
    end.store(code.end as u64, Relaxed);
    mailbox.trampoline.store(arch::trampoline().0.as_ptr() as u64, Relaxed);
    mailbox.newborn_entry.store(arch::newborn_entry as *const () as u64, Relaxed);
    mailbox.thread_notes.store((arch::thread_block() as usize).wrapping_sub(arch::thread_pointer()) as u64, Relaxed);
    mailbox.environ.store(&raw const libc::environ as u64, Relaxed);
}

/// In a forked child, heeds the seccomp filters that the tracer found at its birth.
pub fn heed_filters_at_birth() {
    let Some(mailbox) = mailbox() else { return };
    if mailbox.filters_at_birth.load(Relaxed) > mailbox.filters_at_exec.load(Relaxed) + filters::remembered() {
        filters::forbid_everything();
    }
}

/// Takes up with a tracer that has attached. Returns the address of the control page that there was, or 0.
///
/// # Safety
/// The mailbox's anchor is a control page, and the one that is returned stays mapped until the next call.
pub unsafe fn start_again(mailbox: &'static Mailbox) -> usize {
    let anchor = mailbox.anchor.load(Relaxed);
    describe_self(mailbox);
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
    // A program that no tracer saw start may have outlived forkline, and another user's process may have its pid.
    let identity = mailbox().is_none().then_some(config::get().arena_identity);
    Mapping::of_file(config::text(&config::get().arena_path)?, identity, offset, len)
}

pub fn mailbox() -> Option<&'static Mailbox> {
    // SAFETY: 0, or a mailbox that is static or above the first stack frame, and so lives as long as the program.
    unsafe { (MAILBOX.load(Relaxed) as *const Mailbox).as_ref() }
}

/// The control page and its address, if this process could reach an arena.
#[inline(always)]
pub fn anchor() -> Option<(Control<'static>, usize)> {
    let address = ANCHOR.load(Acquire) as usize;
    // SAFETY: 0, or a page that stays mapped through the next attach.
    let page = unsafe { (address as *const [AtomicU64; PAGE_BYTES / 8]).as_ref() }?;
    Some((Control::new(page)?, address))
}
