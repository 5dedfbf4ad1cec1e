//! `forkline diff`: what takes more or less time in one recording than in another.
//!
//! ```text
//! BEFORE ─▶ read ─┐
//!                 ├─▶ caveats ─▶ matching ─▶ noise ─▶ verdicts ─▶ rank ─▶ render
//! AFTER ──▶ read ─┘
//! ```

mod caveats;
mod change;
mod drift;
mod item;
mod matching;
mod names;
mod noise;
mod rank;
mod read;
mod render;
mod table;
mod verdicts;

pub use self::change::{Change, Verdict};
use self::noise::Machine;
pub use self::read::Run;
pub use self::render::{write_columns, write_csv, write_json};

/// The comparison of two recordings.
pub struct Diff {
    /// The job's wall time, and its CPU and GPU time where both recordings have those.
    pub totals: Vec<Change>,
    /// Every item of either recording, with those beyond noise first.
    pub changes: Vec<Change>,
    /// What could not be compared, and what else differs between the recordings. The text is not yet escaped.
    pub notes: Vec<String>,
}

impl Diff {
    /// Compares two runs of a job.
    pub fn new(mut before: Run, mut after: Run) -> Self {
        let mut notes = caveats::remove_incomparable(&mut before, &mut after);
        let mut totals = matching::totals(&before, &after);
        let mut changes = matching::items(&mut before, &mut after, &mut notes);
        let machine = Machine::estimate(&before, &after, &changes);
        if caveats::cover_the_same(&before, &after) {
            verdicts::judge(&mut totals, &mut changes, &machine);
            notes.extend(machine.notes(&totals));
        }
        Self { totals, changes: rank::rank(changes), notes }
    }

    /// Whether the recordings cover enough of the same for any verdict.
    pub fn has_verdicts(&self) -> bool {
        self.totals.iter().all(|total| total.verdict != Verdict::Unknown)
    }

    /// A sentence for each total that has grown beyond noise, and by more than `percent`.
    pub fn regressions_above(&self, percent: f64) -> Vec<String> {
        let is_above = |total: &&Change| total.verdict == Verdict::Slower && total.net_percent() > Some(percent);
        let sentence = |total: &Change| {
            let [net, measured] = [total.net_percent(), total.percent()].map(|percent| percent.unwrap_or(0.0));
            match (net - measured).abs() < 0.1 {
                true => format!("{} grew by {net:.1}%", total.name),
                false => format!("{} grew by {net:.1}% net of the machine ({measured:+.1}% as measured)", total.name),
            }
        };
        self.totals.iter().filter(is_above).map(sentence).collect()
    }
}
