//! `poll`, `select` and `epoll`. Such a wait is put down to the ready descriptor that was woken first.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use forkline_wire::action::Action;
use forkline_wire::wait::{ObjectKind, Outcome};

use super::channels::{Cause, End};
use super::wait::{Wait, outcome_of};
use crate::arch::EpollEvent;
use crate::families::blocking::call::Call;
use crate::runtime::descriptors;
use crate::runtime::links::{self, mix};
use crate::sys::libc;

/// How many of the ready descriptors are looked at.
const MAX_CANDIDATES: usize = 8;
/// `POLLIN` and `POLLOUT`, which are `EPOLLIN` and `EPOLLOUT` too.
const READABLE: u32 = 1;
const WRITABLE: u32 = 4;
const EPOLL_CTL_DEL: i32 = 2;

/// Leads from what `epoll_wait` returns back to a descriptor. An entry is the upper half of a hash, and the descriptor.
static REGISTERED: [AtomicU64; 2048] = [const { AtomicU64::new(0) }; _];

/// `struct pollfd`
#[repr(C)]
struct Polled {
    fd: i32,
    events: u16,
    returned: u16,
}

/// The entry for this user data in the call's epoll instance, and the check that it must have.
fn registration(call: &Call, data: u64) -> (&'static AtomicU64, u64) {
    // An instance may be known by several numbers.
    let hash = mix(descriptors::get(call.int(0)).map_or(0, |epoll| epoll.incoming), data);
    (&REGISTERED[hash as usize % REGISTERED.len()], hash >> 32)
}

pub fn after_epoll_control(call: &Call) {
    if call.status() != 0 || call.int(1) == EPOLL_CTL_DEL || links::get().is_none() {
        return;
    }
    // SAFETY: the kernel has read the event.
    if let Some(event) = unsafe { call.read::<EpollEvent>(3) } {
        let (entry, check) = registration(call, event.data);
        entry.store(check << 32 | u64::from(call.int(2) as u32), Relaxed);
    }
}

/// `select` overwrites its timeout with the time that is left.
pub fn before_select(call: &mut Call) {
    if call.start != 0 && (!libc::is_glibc() || libc::is_glibc_since(b"2.34")) {
        // SAFETY: these versions of libc read the timeout themselves.
        call.saved = (unsafe { call.read::<[i64; 2]>(4) } == Some([0, 0])).into();
    }
}

/// For a call that has succeeded.
fn has_zero_timeout(call: &Call) -> bool {
    // SAFETY: the kernel has read the timeout.
    let is_zero_at = |index| unsafe { call.read::<[i64; 2]>(index) } == Some([0, 0]);
    match call.action {
        Action::Poll => call.int(2) == 0,
        Action::EpollWait => call.int(3) == 0,
        Action::Ppoll => is_zero_at(2),
        Action::EpollWait2 => is_zero_at(3),
        Action::Pselect => is_zero_at(4),
        _ => call.saved != 0,
    }
}

/// Gives `visit` the first few descriptors that the call has found ready.
fn for_each_ready(call: &Call, visit: &mut dyn FnMut(End)) {
    let count = (call.status().max(0) as usize).min(MAX_CANDIDATES);
    let end = |fd, events: u32| End { fd, is_for_room: events & (READABLE | WRITABLE) == WRITABLE };
    match call.action {
        Action::Poll | Action::Ppoll => {
            // SAFETY: the kernel has written to each element.
            let polled = unsafe { call.array::<Polled>(0, call.argument(1) as u32 as usize) };
            for Polled { fd, events, returned } in polled.filter(|polled| polled.returned != 0).take(count) {
                // After a hang-up alone, only the request says which way the thread was looking.
                let says_which = u32::from(returned) & (READABLE | WRITABLE) != 0;
                visit(end(fd, if says_which { returned } else { events }.into()));
            }
        }
        Action::EpollWait | Action::EpollWait2 => {
            // SAFETY: the kernel has written this many events.
            for event in unsafe { call.array::<EpollEvent>(1, count) } {
                let (entry, check) = registration(call, event.data);
                let entry = entry.load(Relaxed);
                if entry >> 32 == check {
                    visit(end(entry as i32, event.events));
                }
            }
        }
        _ => {
            for (index, is_for_room) in [(1, false), (2, true)] {
                // SAFETY: a set is an `fd_set`, or has a bit for each descriptor below the first argument. The limit is
                // within both.
                let words = unsafe { call.array::<u64>(index, descriptors::limit(call.int(0)).div_ceil(64)) };
                let bits = words.enumerate().filter(|&(_, word)| word != 0).flat_map(|(at, word)| {
                    (0..64).filter(move |bit| word >> bit & 1 != 0).map(move |bit| (at * 64 + bit) as i32)
                });
                bits.take(count).for_each(|fd| visit(End { fd, is_for_room }));
            }
        }
    }
}

pub fn describe(call: &Call) -> Wait {
    let outcome = match call.status() {
        ..0 => outcome_of(call.error()),
        _ if has_zero_timeout(call) => Outcome::DidNotWait,
        0 => Outcome::TimedOut,
        _ => Outcome::Returned,
    };
    let mut best: Option<(End, _, u64)> = None;
    if call.status() > 0 {
        for_each_ready(call, &mut |end| {
            let wake = end.wake(call, Cause::Either);
            let tick = wake.map_or(u64::MAX, |wake| wake.tick);
            if descriptors::get(end.fd).is_some() && best.is_none_or(|(.., earliest)| tick < earliest) {
                best = Some((end, wake, tick));
            }
        });
    }
    if let Some((end, wake, _)) = best {
        return end.wait().ended(outcome, wake);
    }
    let is_sleep = match call.action {
        Action::Poll | Action::Ppoll => call.int(1) == 0,
        Action::Select | Action::Pselect => call.int(0) == 0 || (1..=3).all(|index| call.argument(index) == 0),
        _ => false,
    };
    Wait::on(if is_sleep { ObjectKind::Timer } else { ObjectKind::Descriptors }, 0).ended(outcome, None)
}
