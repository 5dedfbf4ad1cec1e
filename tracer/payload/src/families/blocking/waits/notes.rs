//! Leaves notes in the link table, and judges whether a note explains a wait.

use forkline_shm_ring::links::{Key, Phase, Wake};

use crate::families::blocking::call::Call;
use crate::runtime::thread::Thread;
use crate::runtime::{clock, gate, identity, links, tid};

/// A note that may or may not have ended a wait is believed if the wait ended within this long.
const RECENT_MS: u64 = 5;

/// The key of a lock in memory.
#[inline(always)]
pub fn key_at(address: u64, is_shared: bool) -> Key {
    if is_shared { Key::shared_address(address) } else { Key::private(identity::pid(), address) }
}

#[inline(always)]
pub fn leave_at(key: Key, phase: Phase, tick: u64) {
    if let Some(links) = links::get() {
        links.note_wake(key, Wake { tid: tid::outer(), tick, phase });
    }
}

/// Leaves a note with the present time, unless nothing is being recorded.
pub fn leave(key: Key, phase: Phase) {
    if gate::is_open() && links::get().is_some() && Thread::current().may_read_clock() {
        leave_at(key, phase, clock::now());
    }
}

pub fn last(key: Key) -> Option<Wake> {
    links::get()?.last_wake(key)
}

/// The note under `key`, if it can have ended the call's wait. It is the thread's own only if a signal handler left it.
pub fn during(call: &Call, key: Key) -> Option<Wake> {
    judge(call, last(key)?)
}

pub fn judge(call: &Call, wake: Wake) -> Option<Wake> {
    match wake.phase {
        Phase::Closed => Some(wake).filter(|wake| wake.tick > call.start && is_recent(call, wake)),
        _ if wake.tick > call.start => Some(wake),
        Phase::InCall => Some(Wake { tick: 0, ..wake }).filter(is_anothers),
        Phase::Done => None,
    }
}

pub fn is_anothers(wake: &Wake) -> bool {
    wake.tid != tid::outer()
}

pub fn is_recent(call: &Call, wake: &Wake) -> bool {
    call.end.saturating_sub(wake.tick) <= RECENT_MS.saturating_mul(links::ticks_per_ms())
}
