//! Moves what the live processes have emitted to the journal.

use forkline_formats::assemble::Statement;
use forkline_formats::{Change, ProcessId};

use super::rounds::Visit;
use super::{Live, Roster};
use crate::record::ring::{Haul, Workbench};
use crate::record::timeline::{ThreadIds, Timeline};

impl Roster {
    pub(super) fn timeline(&mut self, id: ProcessId) -> &mut Timeline {
        self.unflushed.insert(id);
        let (shift, live) = (self.journal.shift(), self.get(id));
        live.timeline.get_or_insert_with(|| Box::new(Timeline::new(id, live.pid, shift)))
    }

    /// Runs `work` on the process's timeline if it has one, and passes on what comes of it.
    pub(super) fn work_on<T: Default>(
        &mut self,
        id: ProcessId,
        work: impl FnOnce(&mut Timeline, &mut ThreadIds, &mut Workbench) -> T,
    ) -> T {
        let Some(Live { timeline: Some(timeline), thread_ids, skew, .. }) = self.live.get_mut(&id) else {
            return T::default();
        };
        self.unflushed.insert(id);
        self.bench.calibration.skew = *skew;
        let result = work(timeline, thread_ids, &mut self.bench);
        timeline.settle_cuda(thread_ids);
        timeline.hand_over_full_chunks(&mut self.journal);
        for statement in timeline.take_statements() {
            self.hear(id, statement);
        }
        result
    }

    /// Programs repeat themselves, and only what is new is noted.
    fn hear(&mut self, id: ProcessId, statement: Statement) {
        let Some(known) = self.journal.tree().get(id) else { return };
        match statement {
            Statement::ThreadName { tid, name } => {
                let live = &self.live[&id];
                let tid = live.thread_ids.translate(tid);
                if known.thread(tid).is_none_or(|thread| thread.given_name.as_ref() != Some(&name)) {
                    self.journal.change(id, Change::ThreadNamed { tid, name });
                }
            }
            Statement::Category(category) if known.categories.contains(&category) => {}
            Statement::Category(category) => self.journal.change(id, Change::CategoryNamed(category)),
            Statement::Introduction { program, cwd } => self.introduced(id, program, cwd),
            Statement::NameSeen { name, domain } => self.names_seen.add(name, &domain),
            Statement::Rearmed(path) => self.amend_attachment(id, |attachment| attachment.rearmed.push(path)),
            Statement::HookMatched(bits) => self.search.note_matches(bits),
            Statement::Library(path) => self.search.note_library(path, known.images.last().map_or("", |it| &it.cwd)),
        }
    }

    /// How many of the drain's naps may be taken as one.
    pub fn leap(&self) -> u64 {
        self.rounds.leap()
    }

    /// Gives a turn to every ring that may have something, after `leap` naps.
    pub fn visit_rings(&mut self, leap: u64) -> Haul {
        let mut haul = Haul::default();
        for Visit { id, may_go_quiet } in self.rounds.begin(leap) {
            let (its, quiet_rings) = if may_go_quiet {
                self.work_on(id, Timeline::visit_expecting_quiet)
            } else {
                (self.work_on(id, Timeline::visit), None)
            };
            if let Some(rings) = quiet_rings {
                self.rounds.mark_quiet(id, rings);
            } else if its.words > 0 {
                self.rounds.mark_active(id);
            }
            haul += its;
        }
        haul
    }

    pub fn flush(&mut self) {
        self.take_samples();
        self.take_python_samples(self.previous_round);
        let starts_segment = self.journal.start_segment_if_due();
        if starts_segment {
            self.restate_python_frames();
            self.unflushed.extend(self.rounds.all());
        }
        for id in std::mem::take(&mut self.unflushed) {
            if let Some(timeline) = self.live.get_mut(&id).and_then(|live| live.timeline.as_mut()) {
                timeline.flush(&mut self.journal, starts_segment);
            }
        }
        self.journal.flush();
    }
}
