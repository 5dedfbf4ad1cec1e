//! What can be wrong with a recording that still opens.

use crate::model::text;

/// What is wrong with a recording that opened all the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Damage {
    /// The file has no closing note: it is still being written, or was cut short.
    pub unfinished: bool,
    /// The file is unfinished, and a forkline was writing it when it was opened.
    pub is_live: bool,
    /// The file is unfinished and belongs to a session, which has no writer between its launches.
    pub may_await_stop: bool,
    /// Bytes that were skipped, not counting a half-written chunk at the end of an unfinished file.
    pub skipped_bytes: u64,
}

impl Damage {
    /// What to tell the user, a line for each problem.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let unfinished = match self {
            Self { is_live: true, .. } => "the recording is still being written; this is everything so far",
            Self { may_await_stop: true, .. } => {
                "the recording awaits `forkline stop`, or was cut short; this is everything up to that point"
            }
            _ => "the recording was cut short; this is everything up to that point",
        };
        let mut warnings = Vec::new();
        if self.skipped_bytes > 0 {
            let skipped = text::counted(self.skipped_bytes, "byte");
            warnings.push(format!("the recording is damaged: skipped {skipped}; everything else is intact"));
        }
        if self.unfinished {
            warnings.push(unfinished.to_owned());
        }
        warnings.into_iter()
    }
}

/// Why a recording ends where it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    /// It is still being written.
    Live,
    /// Its writer stopped before closing it.
    CutShort,
    /// It was closed in good order.
    Finished,
}
