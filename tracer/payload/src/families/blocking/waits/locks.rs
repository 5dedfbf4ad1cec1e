//! Mutexes, read-write locks, condition variables, barriers and futexes.

use forkline_shm_ring::links::{Key, Phase, Wake};
use forkline_wire::action::Action;
use forkline_wire::wait::ObjectKind;

use super::notes::{self, key_at};
use super::wait::{Wait, outcome_of, outcome_of_thread_call};
use crate::arch::LibcObject;
use crate::families::blocking::call::Call;
use crate::runtime::links;

const FUTEX_PRIVATE: usize = 128;

fn mutex_key(mutex: LibcObject) -> Key {
    key_at(mutex.address(), mutex.mutex_is_shared())
}

fn rwlock_key(lock: LibcObject) -> Key {
    key_at(lock.address(), lock.rwlock_is_shared())
}

fn barrier_key(barrier: LibcObject) -> Key {
    key_at(barrier.address(), barrier.barrier_is_shared())
}

pub fn before(call: &mut Call) {
    let object = call.object(0);
    match call.action {
        Action::UnlockMutex => notes::leave(mutex_key(object), Phase::Done),
        Action::UnlockRw => notes::leave(rwlock_key(object), Phase::Done),
        Action::Notify => note_in_memory(object.address(), object.condition_may_be_shared()),
        Action::NotifyOld => note_in_memory(object.address(), false),
        // The wait begins by releasing its mutex.
        Action::WaitCondition if call.start != 0 && call.stream(1).is_some_and(LibcObject::mutex_has_waiters) => {
            notes::leave_at(mutex_key(call.object(1)), Phase::Done, call.start);
        }
        Action::Barrier if call.start != 0 => {
            // Another thread may destroy the barrier as soon as it opens.
            call.saved = object.barrier_is_shared().into();
            if object.barrier_may_open() {
                notes::leave_at(barrier_key(object), Phase::Done, call.start);
            }
        }
        _ => {}
    }
}

pub fn note_futex_wake(address: usize, operation: usize) {
    if links::get().is_some() {
        note_in_memory(address as u64, operation & FUTEX_PRIVATE == 0);
    }
}

fn note_in_memory(address: u64, may_be_shared: bool) {
    notes::leave(key_at(address, false), Phase::Done);
    if may_be_shared {
        notes::leave(key_at(address, true), Phase::Done);
    }
}

pub fn describe(call: &Call) -> Wait {
    let (object, address) = (call.object(0), call.argument(0) as u64);
    let woken = |key| notes::during(call, key).filter(notes::is_anothers);
    if call.action == Action::Futex {
        let shared = || woken(key_at(address, true)).filter(|_| call.argument(1) & FUTEX_PRIVATE == 0);
        let wake = woken(key_at(address, false)).or_else(shared);
        return Wait::on(ObjectKind::Futex, address).ended(outcome_of(call.error()), wake);
    }
    // A lock that the thread did not get may be gone by now.
    let has_lock = call.status() == 0;
    let (kind, wake) = match call.action {
        Action::LockMutex => (ObjectKind::Mutex, has_lock.then(|| woken(mutex_key(object))).flatten()),
        Action::LockRw => (ObjectKind::Mutex, has_lock.then(|| woken(rwlock_key(object))).flatten()),
        Action::Barrier => (ObjectKind::Condition, woken(key_at(address, call.saved != 0))),
        _ if has_lock => {
            let mutex = call.object(1);
            let notified = woken(key_at(address, mutex.mutex_is_shared()));
            (ObjectKind::Condition, notified.map(|notified| later_cause(notified, woken(mutex_key(mutex)))))
        }
        _ => (ObjectKind::Condition, None),
    };
    Wait::on(kind, address).ended(outcome_of_thread_call(call.status()), wake)
}

/// A thread that has been notified still needs its mutex. One that only passed through the mutex while the waiter was
/// waking up did not hold it back.
fn later_cause(notified: Wake, unlocked: Option<Wake>) -> Wake {
    let Some(unlocked) = unlocked else { return notified };
    let wake_up_ticks = if unlocked.tid == notified.tid { 0 } else { links::ticks_per_ms() / 4 };
    if unlocked.tick.saturating_sub(notified.tick) > wake_up_ticks { unlocked } else { notified }
}
