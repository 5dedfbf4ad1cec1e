//! One item as both recordings have it.

use super::item::{Amount, Kind};

/// What is made of a difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It takes more time, beyond noise.
    Slower,
    /// It takes less.
    Faster,
    /// Only the later recording has it, and its time is beyond noise.
    New,
    /// Only the earlier one has it.
    Gone,
    /// It waits for something else that has changed.
    Indirect,
    /// Two equal runs could differ as much.
    Noise,
    /// The recordings cover different parts of the job.
    Unknown,
}

impl Verdict {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Slower => "slower",
            Self::Faster => "faster",
            Self::New => "new",
            Self::Gone => "gone",
            Self::Indirect => "indirect",
            Self::Noise => "noise",
            Self::Unknown => "unknown",
        }
    }

    /// Whether the item itself has changed.
    pub fn is_change(self) -> bool {
        matches!(self, Self::Slower | Self::Faster | Self::New | Self::Gone)
    }
}

/// One row of a diff.
pub struct Change {
    pub(super) kind: Kind,
    /// Text from the target, not yet escaped.
    pub name: String,
    /// What is made of the difference.
    pub verdict: Verdict,
    /// Its name in the earlier recording, if it was matched under another.
    pub(super) former_name: Option<String>,
    /// The library function that has most of the difference.
    pub(super) callee: Option<String>,
    /// The program of a function or a command, or a program's own name, with what may be random masked.
    pub(super) program: Option<String>,
    pub(super) before: Option<Amount>,
    pub(super) after: Option<Amount>,
    /// The part of the difference that the machine's speed and load do not explain, in nanoseconds.
    pub(super) excess: f64,
    /// The part of that which is the item's own doing, by which it is ranked.
    pub(super) weight: f64,
    /// The excess that two equal runs could have.
    pub(super) noise: f64,
}

/// The name of the total that includes time queued for a CPU.
pub(super) const WALL_TIME: &str = "wall time";
pub(super) const CPU_TIME: &str = "CPU time";
pub(super) const GPU_TIME: &str = "GPU time";

impl Change {
    pub(super) fn new(kind: Kind, name: String, before: Option<Amount>, after: Option<Amount>) -> Self {
        let mut change = Self {
            kind,
            name,
            verdict: Verdict::Unknown,
            former_name: None,
            callee: None,
            program: None,
            before,
            after,
            excess: 0.0,
            weight: 0.0,
            noise: 0.0,
        };
        change.weight = change.difference();
        change
    }

    pub(super) fn amounts(&self) -> [Amount; 2] {
        [self.before, self.after].map(Option::unwrap_or_default)
    }

    pub(super) fn is_wall_time(&self) -> bool {
        self.kind == Kind::Job && self.name == WALL_TIME
    }

    /// The nanoseconds that are shown for before and after.
    pub(super) fn times(&self) -> [f64; 2] {
        self.amounts().map(|it| (it.time + if self.is_wall_time() { it.queued } else { 0.0 }).max(0.0).round())
    }

    pub(super) fn difference(&self) -> f64 {
        let [before, after] = self.times();
        after - before
    }

    /// `None` if it had no time before.
    pub(super) fn percent(&self) -> Option<f64> {
        let [before, after] = self.times();
        (before > 0.0).then(|| 100.0 * (after - before) / before)
    }

    /// Its growth without what is put down to the machine's speed and load.
    pub(super) fn net_percent(&self) -> Option<f64> {
        let before = self.amounts()[0].time;
        (before >= 1.0 && self.verdict != Verdict::Unknown).then(|| 100.0 * self.excess / before)
    }
}
