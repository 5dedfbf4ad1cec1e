//! Processes that were running before forkline took them.

use forkline_formats::capture::Attachment;
use forkline_formats::process::{Birth, Origin};
use forkline_formats::{Change, ProcessId, Time};
use forkline_tracer::{Arrival, Pid};

use super::{Live, Roster, number};
use crate::failure::say;
use crate::record::describe;

/// Each is restated in every segment.
const MAX_REARMED: usize = 32;

impl Roster {
    pub(super) fn arrived(&mut self, pid: Pid, time: Time, Arrival { parent, program, refusal }: Arrival) {
        match (self.find(pid), &refusal) {
            (Some(_), Some(_)) => return,
            (Some(watched), None) => self.end(watched, time, None),
            (None, Some(refusal)) => say(format_args!("cannot attach to process {pid}: {refusal}")),
            (None, None) => {}
        }
        let birth = Birth {
            time,
            origin: Origin::Attached,
            pid: number(pid),
            inner_pid: program.inner_pid.map(number),
            parent: parent.and_then(|parent| self.find(parent)),
            ppid: parent.map_or(0, number),
            parent_tid: parent.map_or(0, number),
            cwd: describe::path(&program.cwd),
            ..Birth::default()
        };
        let (cwd, id) = (birth.cwd.clone(), self.add(birth, Live::default()));
        self.count_cpu_from_now(id);
        let described = self.get(id).fingerprint.advance(&program);
        self.start_program(id, time, described, cwd);
        match refusal {
            Some(_) => self.start_watching(id),
            None => self.set_stamp(id, program.stamp),
        }
    }

    pub(super) fn amend_attachment(&mut self, id: ProcessId, amend: impl FnOnce(&mut Attachment)) {
        let known = self.journal.tree().get(id).and_then(|process| process.attachment.as_deref());
        if known.is_none_or(|known| known.rearmed.len() < MAX_REARMED || known.hooked_at.is_none()) {
            let mut attachment = known.cloned().unwrap_or_default();
            amend(&mut attachment);
            attachment.rearmed.truncate(MAX_REARMED);
            self.journal.change(id, Change::Attached(attachment));
        }
    }
}
