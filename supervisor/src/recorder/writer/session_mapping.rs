//! Lets a session's launches write one recording, by mapping each one's times and process ids to the recording's.

use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::Relaxed;

use forkline_formats::{Note, ProcessId};
use rustc_hash::FxHashMap;

use crate::sys::shared_memory::SharedMemory;

pub struct SessionMapping {
    /// From our time to the recording's.
    pub shift: i64,
    /// Its first word is the next id that no writer has used.
    counter: SharedMemory,
    ids: FxHashMap<ProcessId, ProcessId>,
}

impl SessionMapping {
    /// `counter` is a file of at least 8 bytes, which nobody shortens.
    pub fn new(shift: i64, counter: &File) -> io::Result<Self> {
        Ok(Self { shift, counter: SharedMemory::map(counter, 0, 8)?, ids: FxHashMap::default() })
    }

    pub(super) fn id_of(&mut self, ours: ProcessId) -> ProcessId {
        *self.ids.entry(ours).or_insert_with(|| ProcessId(self.counter.words()[0].fetch_add(1, Relaxed) as u32))
    }

    pub(super) fn forget(&mut self, ours: ProcessId) {
        self.ids.remove(&ours);
    }

    /// What happened before the recording began is put at its start.
    pub(super) fn translate(&mut self, note: &mut Note) {
        note.retime(&|time| time.saturating_add_signed(self.shift));
        let Some((id, birth)) = note.subject_mut() else { return };
        *id = self.id_of(*id);
        if let Some(birth) = birth {
            birth.parent = birth.parent.and_then(|parent| self.ids.get(&parent).copied());
        }
    }
}
