//! Times the libc calls that may block.
//!
//! Cancellation, `longjmp` and exceptions may pass through these frames, so nothing here needs dropping across a call.

mod in_flight;
mod readiness;

use forkline_wire::osrt::{Blocks, FUNCTIONS, FUTEX};
use forkline_wire::{Kind, RawValue, Record, ValueType};

pub use self::in_flight::{forget_threshold, leave_by_jump};
use crate::arch::nr;
use crate::stand_ins::StandIn;
use crate::{clock, config, emit};

/// # Safety
/// These are the target's own arguments for the function.
pub unsafe extern "C" fn call(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, index: usize) -> isize {
    let (next, blocks) = (StandIn::timed(index).next(), FUNCTIONS.get(index).map_or(Blocks::Anywhere, |it| it.blocks));
    // SAFETY: the caller's promise.
    unsafe {
        let call = || next(a, b, c, d, e, f, 0);
        if readiness::may_block(blocks, [a, b, c, d, e]) { timed(index, blocks, call) } else { call() }
    }
}

/// Rust, C++20 and Abseil build their locks on `syscall(SYS_futex, ...)`.
pub fn is_futex_wait(number: usize, operation: usize) -> bool {
    /// `WAIT`, `LOCK_PI`, `WAIT_BITSET`, `WAIT_REQUEUE_PI` and `LOCK_PI2`
    const WAITS: [usize; 5] = [0, 6, 9, 11, 13];
    let waits = match number {
        nr::FUTEX => WAITS.contains(&(operation & 0x7f)),
        _ => [nr::FUTEX_WAITV, nr::FUTEX_WAIT].contains(&number),
    };
    waits && config::get().osrt
}

#[inline(always)]
pub fn time_futex_wait(call: impl FnOnce() -> isize) -> isize {
    timed(FUTEX, Blocks::InSyscall, call)
}

#[inline(always)]
fn timed(index: usize, blocks: Blocks, call: impl FnOnce() -> isize) -> isize {
    let Some(flight) = in_flight::begin(index, blocks == Blocks::InSyscall) else { return call() };
    let result = call();
    let Some(start) = in_flight::end(flight) else { return result };
    if clock::now().wrapping_sub(start) > in_flight::threshold_ticks() {
        record(index, start, result);
    }
    result
}

#[cold]
#[inline(never)]
fn record(index: usize, start: u64, result: isize) {
    // Most return an `int`, and the upper half of the register is then anything.
    let value = Some(RawValue { of_type: ValueType::I64, bits: i64::from(result as i32) as u64 });
    if !emit::aside(Record { arg: index as u32, id: Some(start), value, ..Record::new(Kind::BlockingCall) }) {
        emit::count_lost_blocking_call();
    }
}
