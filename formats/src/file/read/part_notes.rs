//! Collects the notes on parts and windows, which may come in any order.

use std::collections::BTreeMap;

use crate::model::{MAX_TIME, Part, Session, Time, Window};

/// What the notes say about the recording as a whole. It becomes a list of parts once the file has been read.
#[derive(Default)]
pub(super) struct PartNotes {
    /// The parts of a merged recording, by number.
    pub parts: BTreeMap<u32, Part>,
    /// The windows, by the number of their part if they name one, and by their start.
    pub windows: BTreeMap<(Option<u32>, Time), Window>,
    /// When the first notes chunk began.
    pub first_noted: Option<Time>,
    /// When the latest notes chunk began.
    pub last_began: Time,
    /// When a note first restated a process whose birth is not in the file.
    pub first_restated: Option<Time>,
}

impl PartNotes {
    pub fn into_parts(mut self, session: &Session) -> Vec<Part> {
        let windows = |part| self.windows.range((part, 0)..=(part, Time::MAX)).map(|(_, window)| *window).collect();
        if self.parts.is_empty() {
            let kept_from = session.keep_ns.and(self.first_restated.or(self.first_noted));
            return vec![Part { session: session.clone(), kept_from, windows: windows(None), ..Part::default() }];
        }
        for (&number, part) in &mut self.parts {
            (part.windows, part.end) = (windows(Some(number)), part.end.max(part.start));
            part.retime(&|time| time.min(MAX_TIME));
        }
        let mut parts = Vec::from_iter(self.parts.into_values());
        parts.sort_by_key(|part| part.first_id);
        parts
    }
}
