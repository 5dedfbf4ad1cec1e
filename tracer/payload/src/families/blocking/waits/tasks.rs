//! Waits for children, threads, signals, the clock and names. The tracer sees children and threads end, so only signals
//! need notes.

use forkline_shm_ring::links::{Phase, Wake};
use forkline_wire::action::Action;
use forkline_wire::wait::{ObjectKind, Outcome};

use super::notes;
use super::wait::{Wait, outcome_of, outcome_of_thread_call};
use crate::families::blocking::call::{Call, EAGAIN, ECHILD, EINTR};
use crate::runtime::descriptors::Name;
use crate::runtime::links::Class;
use crate::runtime::{identity, tid};

const WNOHANG: i32 = 1;
const P_PID: i32 = 1;
const EAI_BADFLAGS: i32 = -1;

/// The thread is about to send a signal.
pub fn note_signal(pid: i32, signal: i32) {
    if pid > 0 && signal != 0 {
        notes::leave(Class::Signal.key(pid as u64), Phase::Done);
    }
}

/// An earlier signal may have gone to another thread, or been ignored.
pub fn signal_sender(call: &Call) -> Option<Wake> {
    notes::during(call, Class::Signal.key(identity::pid().into())).filter(|wake| notes::is_recent(call, wake))
}

pub fn add_signal_sender(call: &Call, wait: &mut Wait) {
    if wait.outcome == Outcome::Interrupted || (wait.kind, wait.outcome) == (ObjectKind::Signal, Outcome::Returned) {
        wait.wake = signal_sender(call);
    }
}

/// A join frees the thread, and with it its id.
pub fn before_join(call: &mut Call) {
    if call.start != 0 && call.argument(0) != 0 {
        // SAFETY: the thread has yet to be joined, and libc is about to read the same word.
        call.saved = unsafe { tid::of_pthread(call.argument(0)) }.unwrap_or(0).into();
    }
}

pub fn describe(call: &Call) -> Wait {
    let interrupted_if = |is_so| if is_so { Outcome::Interrupted } else { Outcome::Returned };
    let (kind, id, outcome) = match call.action {
        Action::Sleep => (ObjectKind::Timer, 0, outcome_of(call.error())),
        Action::ClockSleep => (ObjectKind::Timer, 0, interrupted_if(call.status() == EINTR)),
        Action::PlainSleep => (ObjectKind::Timer, 0, interrupted_if(matches!(call.status(), -1 | 1..))),
        Action::WaitSignal if call.error() == EAGAIN => (ObjectKind::Signal, 0, Outcome::TimedOut),
        Action::WaitSignal => (ObjectKind::Signal, 0, Outcome::Returned),
        Action::Join => (ObjectKind::Thread, call.saved, outcome_of_thread_call(call.status())),
        Action::Pclose if call.saved != 0 => (ObjectKind::File, 0, Outcome::Returned),
        Action::System | Action::Pclose => (ObjectKind::Child, 0, Outcome::Returned),
        Action::Wait | Action::WaitPid | Action::Wait3 | Action::WaitId => return describe_child(call),
        Action::Lookup if call.status() != EAI_BADFLAGS => {
            // SAFETY: libc has read the host.
            return Wait { name: Name::of(unsafe { call.text(0) }), ..Wait::on(ObjectKind::Lookup, 0) };
        }
        _ => (ObjectKind::Unknown, 0, Outcome::Returned),
    };
    Wait::on(kind, id).ended(outcome, None)
}

fn describe_child(call: &Call) -> Wait {
    let (wanted, options) = match call.action {
        Action::WaitPid => (call.int(0), call.int(2)),
        Action::Wait3 => (0, call.int(1)),
        Action::WaitId => (if call.int(0) == P_PID { call.int(1) } else { 0 }, call.int(3)),
        _ => (0, 0),
    };
    let reaped = match (call.action, call.status()) {
        // SAFETY: the kernel has filled in the `siginfo_t`, whose fifth word is the pid.
        (Action::WaitId, 0) => unsafe { call.read::<[i32; 5]>(2) }.map_or(0, |[.., pid]| pid),
        (_, pid) => pid,
    };
    let could_wait = options & WNOHANG == 0 && call.error() != ECHILD;
    let outcome = if could_wait { outcome_of(call.error()) } else { Outcome::DidNotWait };
    Wait::on(ObjectKind::Child, if reaped > 0 { reaped } else { wanted.max(0) } as u64).ended(outcome, None)
}
