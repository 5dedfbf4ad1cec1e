//! Has the tracer read a final failure now, since the process may run on for long, or exec something else.

use core::sync::atomic::Ordering::Relaxed;

use super::slot::Slot;
use crate::runtime::abi::{EXEC_SIGNAL_MARKER, EXEC_SIGNALS, ExecReports};
use crate::runtime::{identity, mailbox, startup};
use crate::sys;

/// A slot for a new failure, or `None` if the failure is only to be counted.
pub fn claim_slot() -> Option<Slot> {
    startup::start();
    let mailbox = mailbox::get()?;
    let wanted = mailbox.exec_reports.load(Relaxed);
    // A vfork child has its parent's mailbox, but is not the process that has had too many.
    let is_child = || !mailbox::must_avoid_syscalls() && sys::pid().is_some_and(|pid| pid != identity::pid());
    let is_wanted = wanted == ExecReports::All as u64 || (wanted == ExecReports::Count as u64 && is_child());
    let slot = if is_wanted { Slot::claim() } else { None };
    if slot.is_none() {
        mailbox.omitted_execs.fetch_add(1, Relaxed);
    }
    slot
}

/// A signal whose action is to be ignored stops a traced thread, and with no tracer is discarded. If there is no such
/// signal to be had, the failure waits for the process's exit.
pub fn notify_tracer() -> Option<()> {
    if mailbox::must_avoid_syscalls() {
        return None;
    }
    let blocked = sys::blocked_signals()?;
    let is_harmless = |&signal: &i32| blocked >> (signal - 1) & 1 == 0 && sys::has_default_action(signal);
    // SAFETY: the signal's default action is to ignore it.
    unsafe { sys::raise(EXEC_SIGNALS.into_iter().find(is_harmless)?, EXEC_SIGNAL_MARKER) }
}
