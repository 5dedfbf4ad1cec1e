//! Makes one call, and records it if it took longer than the threshold.

use forkline_wire::osrt::Blocks;
use forkline_wire::{Kind, RawValue, Record, Text, ValueType, bytes_of};

use super::call::Call;
use super::{in_flight, poll_gaps, waits};
use crate::runtime::{clock, emit};

/// `make` calls the function with this id.
#[inline(always)]
pub fn run(id: usize, blocks: Blocks, is_timed: bool, mut call: Call, make: impl FnOnce() -> isize) -> isize {
    let is_one_syscall = matches!(blocks, Blocks::InSyscall | Blocks::OnLockCommand);
    let pending = if is_timed { in_flight::begin(id, is_one_syscall) } else { None };
    call.start = pending.map_or(0, |pending| pending.start);
    let has_effects = waits::has_effects(&call);
    if has_effects {
        waits::before(&mut call);
    }
    call.result = make();
    if pending.and_then(in_flight::end).is_some() {
        call.end = clock::now();
    }
    if has_effects {
        waits::after(&mut call);
    }
    if call.end != 0 && call.end.wrapping_sub(call.start) > in_flight::threshold_ticks() {
        record(id, &call);
    }
    poll_gaps::note(&call);
    call.result
}

#[cold]
#[inline(never)]
fn record(id: usize, call: &Call) {
    let wait = waits::describe(call);
    let summary = wait.summary().encode();
    let record = Record {
        arg: id as u32,
        id: Some(call.start),
        value: Some(RawValue { of_type: ValueType::I64, bits: i64::from(call.status()) as u64 }),
        fields: bytes_of(&summary),
        text: Text::narrow(wait.name.bytes()),
        ..Record::new(Kind::BlockingCall)
    };
    if !emit::record(record) {
        emit::count_lost_blocking_call();
    }
}
