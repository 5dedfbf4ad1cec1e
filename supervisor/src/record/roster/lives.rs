//! Births, execs and ends, as the tracer tells of them.

use forkline_formats::process::{Birth, End, Image, Origin, Program, Status};
use forkline_formats::{Change, ProcessId, Time};
use forkline_tracer::{self as tracer, Event, Pid};

use super::{Live, Roster, number};
use crate::record::describe;

impl Roster {
    pub fn add_root(&mut self, root: Pid) {
        let cwd = describe::path(&std::env::current_dir().unwrap_or_default());
        let birth =
            Birth { origin: Origin::Root, pid: number(root), ppid: std::process::id(), cwd, ..Birth::default() };
        self.root = Some(self.add(birth, Live::default()));
    }

    pub fn apply(&mut self, pid: Pid, time: Time, event: Event) {
        match (event, self.find(pid)) {
            (Event::Born(birth), _) => self.born(pid, time, birth),
            (Event::Attached(arrival), _) => self.arrived(pid, time, *arrival),
            (event, Some(id)) => self.apply_to(id, time, event),
            (_, None) => {}
        }
    }

    fn apply_to(&mut self, id: ProcessId, time: Time, event: Event) {
        match event {
            Event::AwaitsHooks => self.amend_attachment(id, |_| {}),
            Event::HookedLate => self.amend_attachment(id, |attachment| attachment.hooked_at = Some(time)),
            Event::Exec(exec) => {
                self.end_program(id, time);
                let live = self.get(id);
                let program = live.fingerprint.advance(&exec);
                (live.arena, live.skew) = (None, 0);
                live.inner_pid = exec.inner_pid.map_or(live.pid, number);
                live.thread_ids.by_inner = exec.inner_pid.map(|inner| (number(inner), live.pid)).into_iter().collect();
                self.set_stamp(id, exec.stamp);
                self.start_program(id, time, program, describe::path(&exec.cwd));
            }
            Event::InjectionFailed(why) => self.journal.change(id, Change::InjectionFailed(why)),
            Event::ThreadStarted { tid, inner_tid } => {
                let ids = &mut self.get(id).thread_ids.by_inner;
                ids.extend((!ids.is_empty()).then_some((number(inner_tid), number(tid))));
                self.journal.change(id, Change::ThreadStarted { tid: number(tid), time });
            }
            Event::ThreadNamed { tid, comm } => {
                let name = self.get(id).fingerprint.thread_name(&comm);
                self.journal.change(id, Change::ThreadComm { tid: number(tid), name });
            }
            Event::ThreadEnded { tid } => self.end_thread(id, number(tid), time),
            Event::Examined(examination) => self.examined(id, time, &examination),
            Event::Released(reason) => {
                self.journal.change(id, Change::Released(describe::release(reason)));
                self.start_watching(id);
            }
            Event::Ended(status) => self.end(id, time, Some(describe::status(status))),
            Event::Born(_) | Event::Attached(_) | Event::Stopped { .. } => {}
        }
    }

    fn born(&mut self, pid: Pid, time: Time, birth: tracer::Birth) {
        if let Some(untraced_namesake) = self.find(pid) {
            self.end(untraced_namesake, time, Some(Status::Unknown));
        }
        let parent = self.find(birth.parent);
        let inherited = parent.map(|parent| &self.live[&parent]);
        let live = inherited.map_or_else(Live::default, |parent| Live {
            fingerprint: parent.fingerprint.clone(),
            arena: parent.arena.clone(),
            ..Live::default()
        });
        let parents_cwd = || Some(self.journal.tree().get(parent?)?.images.last()?.cwd.clone());
        let record = Birth {
            time,
            origin: if birth.shares_memory { Origin::Vfork } else { Origin::Fork },
            pid: number(pid),
            inner_pid: (birth.inner_pid != pid).then_some(number(birth.inner_pid)),
            parent,
            ppid: number(birth.parent),
            parent_tid: number(birth.parent_tid),
            cwd: birth.cwd.as_deref().map(describe::path).or_else(parents_cwd).unwrap_or_default(),
            ..Birth::default()
        };
        let id = self.add(record, live);
        self.set_stamp(id, birth.stamp);
        if let Some(parent) = parent.filter(|_| birth.shares_memory) {
            self.borrowers.insert(id, self.borrowers.get(&parent).copied().unwrap_or(parent));
        } else {
            self.follow_python(id, time, parent);
        }
    }

    pub(super) fn set_stamp(&mut self, id: ProcessId, stamp: u32) {
        let old = std::mem::replace(&mut self.get(id).stamp, stamp);
        self.by_stamp.remove(&old);
        self.by_stamp.insert(stamp, id);
    }

    pub fn set_skew(&mut self, pid: Pid, ns: i64) {
        if let Some(id) = self.find(pid) {
            self.get(id).skew = ns;
        }
    }

    pub(super) fn start_program(&mut self, id: ProcessId, time: Time, program: Program, cwd: String) {
        self.journal.change(id, Change::Exec(Image { time, inherited: false, cwd, program: program.into() }));
        self.follow_python(id, time, None);
    }

    pub(super) fn examined(&mut self, id: ProcessId, time: Time, examination: &tracer::Examination) {
        self.get(id).examined_at = time;
        if let Some(title) = self.get(id).fingerprint.new_title(&examination.cmdline) {
            self.journal.change(id, Change::Title(title));
        }
        if let Some(lost @ 1..) = examination.payload.as_ref().map(|payload| payload.lost) {
            self.timeline(id).tally().without_ring = lost;
        }
        self.journal.change(id, Change::Checkup(describe::checkup(examination, self.live[&id].cpu_before)));
    }

    pub(super) fn end_thread(&mut self, id: ProcessId, tid: u32, time: Time) {
        self.take_python_samples(time);
        self.attach_announced(id, false);
        self.work_on(id, |timeline, ids, bench| timeline.end_thread(tid, time, ids, bench));
        self.get(id).thread_ids.end(tid);
        self.journal.change(id, Change::ThreadEnded { tid, time });
    }

    pub(super) fn end_program(&mut self, id: ProcessId, time: Time) {
        self.attach_announced(id, false);
        self.close_rings(id, time, true);
    }

    pub(super) fn close_rings(&mut self, id: ProcessId, time: Time, is_gone: bool) {
        self.take_python_samples(time);
        self.borrowers.remove(&id);
        let are_unmapped = is_gone && self.borrowers.values().all(|lender| *lender != id);
        self.work_on(id, |timeline, ids, bench| {
            timeline.catch_up(ids, bench);
            timeline.close_rings(time, are_unmapped);
        });
        self.rounds.remove(id);
    }

    /// With no status, the process lives on and only its recording ends.
    pub(super) fn end(&mut self, id: ProcessId, time: Time, status: Option<Status>) {
        self.take_samples();
        self.attach_announced(id, true);
        self.close_rings(id, time, status.is_some());
        self.stop_sampling(id, time, status.is_some());
        let Some(mut live) = self.live.remove(&id) else { return };
        live.timeline.iter_mut().for_each(|timeline| timeline.flush(&mut self.journal, false));
        if let Some(status) = status {
            self.journal.change(id, Change::Ended(End { time, status }));
        }
        self.journal.forget(id, live.timeline.map_or(0, |timeline| timeline.events()));
        if self.by_pid.get(&live.pid) == Some(&id) {
            self.by_pid.remove(&live.pid);
        }
        self.by_stamp.remove(&live.stamp);
        self.stop_watching(id, live.pid);
    }

    /// Ends the recording of whatever is still running.
    pub fn finish(&mut self) {
        self.close_arenas();
        self.look_for_announcements();
        self.settle_announcements();
        let mut remaining: Vec<_> = self.live.keys().copied().collect();
        remaining.sort_unstable();
        // A PID namespace ends with its first process, and that one we could watch.
        let status = (remaining.len() == self.unwatchable.len()).then_some(Status::Unknown);
        for id in remaining {
            self.work_on(id, |timeline, ids, bench| timeline.catch_up(ids, bench));
            self.end(id, self.clock.now(), status);
        }
        self.journal.set_time(self.clock.now());
        self.report_unmatched();
    }
}
