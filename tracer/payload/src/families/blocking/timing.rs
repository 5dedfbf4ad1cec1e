//! Times one call, and records it if it took longer than the threshold.

use forkline_wire::osrt::Blocks;
use forkline_wire::{Kind, RawValue, Record, ValueType};

use super::in_flight;
use crate::runtime::{clock, emit};

#[inline(always)]
pub fn time(id: usize, blocks: Blocks, call: impl FnOnce() -> isize) -> isize {
    let Some(pending) = in_flight::begin(id, blocks == Blocks::InSyscall) else { return call() };
    let result = call();
    let Some(start) = in_flight::end(pending) else { return result };
    if clock::now().wrapping_sub(start) > in_flight::threshold_ticks() {
        record(id, start, result);
    }
    result
}

#[cold]
#[inline(never)]
fn record(id: usize, start: u64, result: isize) {
    // Most of the functions return an `int`, and the upper half of the register is then garbage.
    let value = Some(RawValue { of_type: ValueType::I64, bits: i64::from(result as i32) as u64 });
    if !emit::record(Record { arg: id as u32, id: Some(start), value, ..Record::new(Kind::BlockingCall) }) {
        emit::count_lost_blocking_call();
    }
}
