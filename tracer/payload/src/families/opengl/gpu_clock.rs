//! Puts a GPU's timestamps on the monotonic clock.
//!
//! The GPU's clock has any origin, drifts, and may wrap every second. So each timestamp is placed between two readings
//! of both clocks: one from before its query was made, and one from after its result was ready. Nothing is
//! extrapolated.

/// For a coarse counter, or two ways of reading it that disagree a little.
const SLACK_NS: i64 = 1_000_000;
/// A clock that gains or loses more than one part in this many has jumped or stopped.
const DRIFT_PARTS: i64 = 8;

/// Both clocks at one moment, give or take `error` nanoseconds.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub cpu: u64,
    pub gpu: u64,
    pub error: u64,
}

/// By how many nanoseconds a timestamp is impossible.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Skew(pub u64);

#[derive(Clone, Copy)]
pub struct Counter {
    unused_bits: u32,
}

impl Counter {
    /// A counter of 0 bits tells nothing.
    pub fn with_bits(bits: i32) -> Option<Self> {
        (bits > 0).then(|| Self { unused_bits: 64u32.saturating_sub(bits as u32) })
    }

    /// Of the differences that leave `to - from` as their remainder, the one nearest to `expected`.
    fn difference(self, from: u64, to: u64, expected: i64) -> i64 {
        let excess = to.wrapping_sub(from).wrapping_sub(expected as u64) << self.unused_bits;
        expected.wrapping_add(excess as i64 >> self.unused_bits)
    }

    /// The time of `timestamp`, whose query was made at `issued`.
    pub fn place(self, timestamp: u64, issued: u64, [before, after]: [Reading; 2]) -> Result<u64, Skew> {
        let slack = SLACK_NS + (before.error + after.error) as i64;
        let cpu_span = after.cpu.wrapping_sub(before.cpu) as i64;
        let gpu_span = self.difference(before.gpu, after.gpu, cpu_span);
        if gpu_span.abs_diff(cpu_span) > (cpu_span / DRIFT_PARTS + slack) as u64 {
            return Err(Skew(gpu_span.abs_diff(cpu_span)));
        }
        let rate = gpu_span.max(1) as f64 / cpu_span.max(1) as f64;
        // A result may be read many wraps late, so it is taken to be the first that fits after its query.
        let earliest = (issued.wrapping_sub(before.cpu) as f64 * rate) as i64 - slack;
        let half_wrap = (u64::MAX >> self.unused_bits >> 1).min(1 << 61) as i64;
        let since = self.difference(before.gpu, timestamp, earliest + half_wrap);
        if since < earliest || since > gpu_span + slack {
            return Err(Skew(self.difference(after.gpu, timestamp, 0).unsigned_abs()));
        }
        let time = before.cpu.saturating_add_signed((since as f64 / rate) as i64);
        Ok(time.min(after.cpu + after.error).max(issued))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;
    const SECOND: u64 = 1000 * MS;

    /// 85 s ahead, and 1% fast.
    fn gpu_at(cpu: u64, bits: i32) -> u64 {
        (85 * SECOND + cpu + cpu / 100) & u64::MAX >> (64 - bits)
    }

    fn readings(times: [u64; 2], bits: i32) -> [Reading; 2] {
        times.map(|cpu| Reading { cpu, gpu: gpu_at(cpu, bits), error: 50 })
    }

    #[test]
    fn offset_drift_and_wraps_cancel_however_late_a_result_is_read() {
        for (bits, read_after) in [(30, 20 * MS), (30, 7 * SECOND), (36, 100 * SECOND), (64, 20 * MS)] {
            for issued in (SECOND..3 * SECOND).step_by(7_000_001) {
                let (done, around) = (issued + 9 * MS, readings([issued - 30 * MS, issued + read_after], bits));
                let placed = Counter::with_bits(bits).unwrap().place(gpu_at(done, bits), issued, around).unwrap();
                assert!(placed.abs_diff(done) < 5, "{bits} bits: {placed} for {done}");
            }
        }
    }

    #[test]
    fn a_timestamp_from_outside_its_readings_is_refused_and_so_is_a_clock_that_jumps() {
        let (counter, [before, after]) = (Counter::with_bits(64).unwrap(), readings([SECOND, 2 * SECOND], 64));
        for timestamp in [after.gpu + 85 * SECOND, after.gpu - 85 * SECOND] {
            assert_eq!(counter.place(timestamp, SECOND, [before, after]), Err(Skew(85 * SECOND)));
        }
        assert!(counter.place(before.gpu, SECOND, [before, Reading { gpu: 0, ..after }]).is_err());
    }
}
