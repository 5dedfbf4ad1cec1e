//! The clock that stamps records.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::arch;
use crate::sys::libc;

const CLOCK_REALTIME: i32 = 0;
const CLOCK_MONOTONIC: i32 = 1;

static USES_CPU_TICKS: AtomicBool = AtomicBool::new(false);

pub fn use_cpu_ticks(yes: bool) {
    USES_CPU_TICKS.store(yes, Relaxed);
}

pub fn uses_cpu_ticks() -> bool {
    USES_CPU_TICKS.load(Relaxed)
}

/// The tick for a record: the CPU's counter, or else the monotonic clock.
#[inline(always)]
pub fn now() -> u64 {
    if uses_cpu_ticks() { arch::cpu_ticks() } else { read_ns(CLOCK_MONOTONIC) }
}

pub fn monotonic_ns() -> u64 {
    read_ns(CLOCK_MONOTONIC)
}

pub fn realtime_ns() -> u64 {
    read_ns(CLOCK_REALTIME)
}

#[cold]
fn read_ns(clock: i32) -> u64 {
    let mut time = [0; 2];
    // SAFETY: `time` is a timespec. With these clocks the call cannot fail, so `errno` stays.
    unsafe { libc::clock_gettime(clock, &mut time) };
    (time[0] as u64).wrapping_mul(1_000_000_000).wrapping_add(time[1] as u64)
}
