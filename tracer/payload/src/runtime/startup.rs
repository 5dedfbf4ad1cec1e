//! Connects the process to its tracer and its arena, at load and again at each attach.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::abi::Mailbox;
use super::arena::{self, Arena};
use super::thread::Thread;
use super::{clock, environment, fork, gate, mailbox};
use crate::arch;
use crate::sys::{self, libc, seccomp};

#[unsafe(link_section = ".data")]
static STARTED: AtomicBool = AtomicBool::new(false);

/// Other libraries' constructors run before the payload's and may call a hook, so every entry point calls this.
pub fn start() {
    if STARTED.load(Acquire) {
        return;
    }
    mailbox::find();
    if mailbox::get().is_some_and(|mailbox| mailbox.filters_at_exec.load(Relaxed) > 0) {
        seccomp::allow_only_loader_calls();
    }
    // Open the arena now: by its first event, the process may have changed its user, its root or its limits.
    arena::open();
    if let Some((_, address)) = arena::control_page() {
        // SAFETY: only an attach unmaps a control page.
        unsafe { gate::use_control_page(address) };
    }
    if let Some(mailbox) = mailbox::get() {
        environment::remove_preload(mailbox);
        publish_addresses(mailbox);
    }
    STARTED.store(true, Release);
}

/// The arena, if its supervisor is alive. This also selects the clock that the supervisor asked for.
pub fn connect() -> Option<Arena> {
    start();
    let arena = Arena::get()?;
    clock::use_cpu_ticks(arena.settings.cpu_clock);
    Some(arena)
}

/// Switches to the mailbox and the arena of a tracer that has attached. Returns the previous control page, or 0.
///
/// # Safety
/// The mailbox names a control page. That page and the previous one stay mapped until the next call.
pub unsafe fn restart(mailbox: &'static Mailbox) -> usize {
    let control_page = mailbox.control_page.load(Relaxed) as usize;
    publish_addresses(mailbox);
    mailbox::replace(mailbox);
    // SAFETY: the caller keeps the page mapped.
    unsafe {
        let previous = arena::replace_control_page(control_page);
        gate::use_control_page(control_page);
        previous
    }
}

/// Tells the tracer where the payload's parts are.
fn publish_addresses(mailbox: &Mailbox) {
    let ([start, end], code) = (&mailbox.code, sys::own_pages());
    start.store(code.start as u64, Relaxed);
    end.store(code.end as u64, Relaxed);
    mailbox.trampoline.store(arch::trampoline().0.as_ptr() as u64, Relaxed);
    mailbox.newborn_entry.store(fork::newborn_entry as *const () as u64, Relaxed);
    let notes = &raw const Thread::current().notes as usize;
    mailbox.thread_notes.store(notes.wrapping_sub(arch::thread_pointer()) as u64, Relaxed);
    mailbox.environ.store(&raw const libc::environ as u64, Relaxed);
}
