//! Notes when a thread stays away from `epoll_wait` for long, since its event loop then serves nobody.
//!
//! A busy loop's polls are too brief to be recorded, so their absence from a recording says nothing.

use core::cell::Cell;

use forkline_wire::action::Action;
use forkline_wire::{Kind, RawValue, Record, ValueType};

use super::call::Call;
use super::in_flight;
use crate::runtime::emit;
use crate::runtime::thread::thread_state;

struct LastPoll {
    /// The tick at which it returned, or 0.
    end: Cell<u64>,
}

thread_state!("forkline_last_poll": LastPoll);

/// Call it after each call that was made.
#[inline(always)]
pub fn note(call: &Call) {
    if matches!(call.action, Action::EpollWait | Action::EpollWait2) {
        let left_at = LastPoll::current().end.replace(call.end);
        if left_at != 0 && call.start.saturating_sub(left_at) > in_flight::poll_gap_ticks() {
            let value = Some(RawValue { of_type: ValueType::U64, bits: call.start });
            emit::record(Record { id: Some(left_at), value, ..Record::new(Kind::PollGap) });
        }
    }
}
