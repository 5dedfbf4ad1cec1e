//! The recording's time axis, which is the monotonic clock, and how the CPU's counter maps onto it.

use std::time::Duration;

use forkline_formats::Time;
use forkline_formats::assemble::Timebase;
use forkline_tracer::proc::Dir;
use forkline_tracer::{COUNTER_CLOCK_SOURCE, cpu_ticks};
use forkline_wire::TimeSource;
use nix::time::ClockId;

/// Counters on different CPUs may disagree a little. A stamp further ahead than this is garbage.
const TOLERANCE_MS: u64 = 10;
/// At this many, the older half of the points is thinned.
const MAX_POINTS: usize = 1 << 16;

fn read_ns(clock: ClockId) -> u64 {
    clock.now().map_or(0, |time| Duration::from(time).as_nanos() as u64)
}

/// Unlike an `Instant`, it means the same in another process.
pub fn monotonic_now() -> Duration {
    Duration::from_nanos(read_ns(ClockId::CLOCK_MONOTONIC))
}

/// The counter and the clock at one moment.
#[derive(Clone, Copy)]
struct Point {
    tick: u64,
    ns: u64,
}

impl Point {
    /// Of a few tries, the one that was least interrupted.
    fn measure(uses_cpu_ticks: bool) -> Self {
        if !uses_cpu_ticks {
            let ns = read_ns(ClockId::CLOCK_MONOTONIC);
            return Self { tick: ns, ns };
        }
        let try_once = |_| {
            let (before, ns, after) = (cpu_ticks(), read_ns(ClockId::CLOCK_MONOTONIC), cpu_ticks());
            (after.wrapping_sub(before), Self { tick: before.midpoint(after), ns })
        };
        (0..3).map(try_once).min_by_key(|(spread, _)| *spread).expect("there are three").1
    }
}

#[derive(Clone, Copy)]
pub struct Clock {
    pub uses_cpu_ticks: bool,
    origin: Point,
    pub origin_realtime_ns: u64,
}

impl Clock {
    pub fn start() -> Self {
        let uses_cpu_ticks =
            std::env::var_os("FORKLINE_CLOCK").is_none_or(|name| name != "monotonic") && is_counter_reliable();
        let origin = Point::measure(uses_cpu_ticks);
        Self { uses_cpu_ticks, origin, origin_realtime_ns: read_ns(ClockId::CLOCK_REALTIME) }
    }

    /// What stamps the events.
    pub fn source_name(&self) -> &'static str {
        if self.uses_cpu_ticks { COUNTER_CLOCK_SOURCE } else { "monotonic" }
    }

    pub fn origin_monotonic_ns(&self) -> u64 {
        self.origin.ns
    }

    pub fn now(&self) -> Time {
        read_ns(ClockId::CLOCK_MONOTONIC) - self.origin.ns
    }

    /// Good to about a percent, a few microseconds after the start.
    pub fn ticks_per_ms(&self) -> u64 {
        let now = Point::measure(self.uses_cpu_ticks);
        (u128::from(now.tick - self.origin.tick) * 1_000_000 / u128::from(now.ns - self.origin.ns).max(1)) as u64
    }

    /// When the CPU's counter had this value, if that was since the start and the counter can be relied on.
    pub fn time_of_cpu_ticks(&self, ticks: u64) -> Option<Time> {
        let now = self.uses_cpu_ticks.then(|| Point::measure(true)).filter(|now| ticks <= now.tick)?;
        let scaled = u128::from(ticks.checked_sub(self.origin.tick)?) * u128::from(now.ns - self.origin.ns);
        Some(scaled.checked_div(u128::from(now.tick - self.origin.tick))? as u64)
    }

    /// How far a process's stamps are ahead of ours because of its time namespace.
    pub fn skew_of(&self, pid: forkline_tracer::Pid) -> i64 {
        let offset = |pid| {
            let text = String::from_utf8(Dir::of(pid).read("timens_offsets").ok()?).ok()?;
            let mut numbers = text.split_whitespace().skip(1).map(str::parse::<i64>);
            Some(numbers.next()?.ok()?.wrapping_mul(1_000_000_000).wrapping_add(numbers.next()?.ok()?))
        };
        if self.uses_cpu_ticks {
            0
        } else {
            offset(pid).zip(offset(nix::unistd::getpid())).map_or(0, |(its, ours)| its.wrapping_sub(ours))
        }
    }
}

/// The kernel tests the counter for steadiness and for agreement between CPUs, and withdraws it if it fails.
fn is_counter_reliable() -> bool {
    let sources = std::fs::read_to_string("/sys/devices/system/clocksource/clocksource0/available_clocksource");
    sources.is_ok_and(|names| names.split_whitespace().any(|name| name == COUNTER_CLOCK_SOURCE))
}

/// Converts stamps by interpolating between points, and measures a new point whenever a stamp is later than the last.
/// So nothing is extrapolated, and events stay in step with the clock however it is slewed.
pub struct Calibration {
    clock: Clock,
    points: Vec<Point>,
    /// The stretch between two points that was used last.
    from: Point,
    ticks: u64,
    /// The slope of that stretch, with 32 fractional bits.
    ns_per_tick: u64,
    /// The skew of the process whose stamps are being converted. See [`Clock::skew_of`].
    pub skew: i64,
}

impl Calibration {
    pub fn new(clock: Clock) -> Self {
        let origin = Point { ns: 0, ..clock.origin };
        Self { clock, points: vec![origin], from: origin, ticks: 0, ns_per_tick: 0, skew: 0 }
    }

    #[inline(always)]
    fn convert_tick(&mut self, tick: u64) -> Option<Time> {
        if tick.wrapping_sub(self.from.tick) >= self.ticks {
            return self.convert_elsewhere(tick);
        }
        Some(self.from.ns + ((u128::from(tick - self.from.tick) * u128::from(self.ns_per_tick)) >> 32) as u64)
    }

    #[cold]
    fn convert_elsewhere(&mut self, tick: u64) -> Option<Time> {
        if tick >= self.points.last()?.tick {
            self.add_point();
        }
        let next = self.points.partition_point(|point| point.tick <= tick);
        let from = self.points[next.checked_sub(1)?];
        let Some(to) = self.points.get(next) else {
            return (tick - from.tick < TOLERANCE_MS * self.clock.ticks_per_ms()).then_some(from.ns);
        };
        (self.from, self.ticks) = (from, to.tick - from.tick);
        self.ns_per_tick = ((u128::from(to.ns - from.ns) << 32) / u128::from(self.ticks)) as u64;
        self.convert_tick(tick)
    }

    fn add_point(&mut self) {
        let Point { tick, ns } = Point::measure(self.clock.uses_cpu_ticks);
        if self.points.len() == MAX_POINTS {
            // Old stamps are rare, and can do with fewer points.
            let mut index = 0;
            self.points.retain(|_| {
                let is_kept = index % 2 == 0 || index > MAX_POINTS / 2;
                index += 1;
                is_kept
            });
        }
        if self.points.last().is_some_and(|last| tick > last.tick) {
            self.points.push(Point { tick, ns: ns - self.clock.origin.ns });
        }
    }
}

impl Timebase for Calibration {
    #[inline(always)]
    fn convert(&mut self, source: TimeSource, stamp: u64) -> Option<Time> {
        let unskewed = stamp.wrapping_sub(self.skew as u64);
        let time = match source {
            TimeSource::Ticks => return self.convert_tick(unskewed),
            TimeSource::Monotonic => unskewed.checked_sub(self.clock.origin.ns),
            TimeSource::Realtime => stamp.checked_sub(self.clock.origin_realtime_ns),
        };
        time.filter(|&time| time <= self.clock.now())
    }
}
