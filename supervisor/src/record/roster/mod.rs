//! The live processes: which they are, which rings are theirs, and what the journal is told of them.

mod announcements;
mod attached;
mod python;
mod recordings;
mod rounds;
mod untraced;
mod usage;
mod watch;

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use forkline_formats::assemble::Statement;
use forkline_formats::process::{Birth, End, Image, Origin, Program, Status};
use forkline_formats::{Change, ProcessId, Time};
use forkline_shm_ring::arena::Identity;
use forkline_tracer::{self as tracer, Event, Pid, Remote};
use rustc_hash::{FxHashMap, FxHashSet};

use self::announcements::Announcements;
use self::rounds::{Rounds, Visit};
use self::watch::Watch;
use super::arena::Arena;
use super::clock::Clock;
use super::describe::{self, Fingerprint};
use super::journal::Journal;
use super::names_seen::NamesSeen;
use super::python::PythonSampler;
use super::ring::{Haul, Workbench};
use super::sampler::Sampler;
use super::timeline::{ThreadIds, Timeline};
use super::unmatched::HookSearch;

#[derive(Default)]
struct Live {
    pid: u32,
    inner_pid: u32,
    stamp: u32,
    fingerprint: Fingerprint,
    thread_ids: ThreadIds,
    skew: i64,
    /// Keeps alive the arena that its program was handed, if it was.
    arena: Option<Rc<Arena>>,
    examined_at: Time,
    /// What it had used before the recording took it in.
    cpu_before: Duration,
    last_sampled: Option<Time>,
    /// Made at its first event or sample.
    timeline: Option<Box<Timeline>>,
    /// How we keep track of it once no tracer does.
    watch: Option<Watch>,
}

pub struct Roster {
    pub journal: Journal,
    clock: Clock,
    bench: Workbench,
    sampler: Sampler,
    python: Option<PythonSampler>,
    live: FxHashMap<ProcessId, Live>,
    by_pid: FxHashMap<u32, ProcessId>,
    by_stamp: FxHashMap<u32, ProcessId>,
    rounds: Rounds,
    /// Those whose timeline may have changed since the last flush.
    unflushed: FxHashSet<ProcessId>,
    untraced: FxHashSet<ProcessId>,
    /// The latest untraced processes to end, by pid. Their children's announcements may still be on the way.
    recently_ended: VecDeque<(u32, ProcessId)>,
    /// Processes known only by an announcement from another PID namespace, where we cannot watch them.
    unwatchable: FxHashMap<ProcessId, Identity>,
    /// Processes that run in another's memory, as after a vfork, and whose that is.
    borrowers: FxHashMap<ProcessId, ProcessId>,
    announcements: Announcements,
    search: HookSearch,
    pub names_seen: NamesSeen,
    is_shut: Arc<AtomicBool>,
    is_sampling: bool,
    /// The command that forkline started, if it started one.
    root: Option<ProcessId>,
    next_id: u32,
    /// When the round before this one began.
    pub previous_round: Time,
}

/// The parent of a process whose own is unknown.
const FIRST: ProcessId = ProcessId(0);

fn number(pid: Pid) -> u32 {
    pid.as_raw() as u32
}

impl Roster {
    pub fn new(
        clock: Clock,
        arena: Arena,
        journal: Journal,
        remote: Remote,
        search: HookSearch,
        is_shut: Arc<AtomicBool>,
    ) -> Self {
        Self {
            journal,
            clock,
            bench: Workbench::new(clock),
            sampler: Sampler::start(clock),
            python: None,
            live: FxHashMap::default(),
            by_pid: FxHashMap::default(),
            by_stamp: FxHashMap::default(),
            rounds: Rounds::default(),
            unflushed: FxHashSet::default(),
            untraced: FxHashSet::default(),
            recently_ended: VecDeque::new(),
            unwatchable: FxHashMap::default(),
            borrowers: FxHashMap::default(),
            announcements: Announcements::new(arena, remote),
            search,
            names_seen: NamesSeen::default(),
            is_shut,
            is_sampling: false,
            root: None,
            next_id: 0,
            previous_round: 0,
        }
    }

    pub fn add_root(&mut self, root: Pid) {
        let cwd = describe::path(&std::env::current_dir().unwrap_or_default());
        let birth =
            Birth { origin: Origin::Root, pid: number(root), ppid: std::process::id(), cwd, ..Birth::default() };
        self.root = Some(self.add(birth, Live::default()));
    }

    fn add(&mut self, birth: Birth, mut live: Live) -> ProcessId {
        let id = ProcessId(self.next_id);
        self.next_id += 1;
        (live.pid, live.inner_pid) = (birth.pid, birth.inner_pid.unwrap_or(birth.pid));
        live.thread_ids.by_inner.extend(birth.inner_pid.map(|inner| (inner, birth.pid)));
        self.by_pid.insert(birth.pid, id);
        self.live.insert(id, live);
        self.sampler.add(id, Pid::from_raw(birth.pid as i32), birth.time, Duration::ZERO);
        self.journal.change(id, Change::Born(birth));
        id
    }

    fn get(&mut self, id: ProcessId) -> &mut Live {
        self.live.get_mut(&id).expect("ids come from the roster's own indexes")
    }

    fn find(&self, pid: Pid) -> Option<ProcessId> {
        self.by_pid.get(&number(pid)).copied()
    }

    pub fn has_lost_root(&self) -> bool {
        self.root.is_some_and(|root| !self.live.contains_key(&root))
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
                self.journal.change(id, Change::ThreadComm { tid: number(tid), name: describe::thread_name(&comm) });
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
            fingerprint: parent.fingerprint,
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

    fn set_stamp(&mut self, id: ProcessId, stamp: u32) {
        let old = std::mem::replace(&mut self.get(id).stamp, stamp);
        self.by_stamp.remove(&old);
        self.by_stamp.insert(stamp, id);
    }

    pub fn set_skew(&mut self, pid: Pid, ns: i64) {
        if let Some(id) = self.find(pid) {
            self.get(id).skew = ns;
        }
    }

    fn start_program(&mut self, id: ProcessId, time: Time, program: Program, cwd: String) {
        self.journal.change(id, Change::Exec(Image { time, inherited: false, cwd, program: program.into() }));
        self.follow_python(id, time, None);
    }

    fn examined(&mut self, id: ProcessId, time: Time, examination: &tracer::Examination) {
        self.get(id).examined_at = time;
        if let Some(title) = self.get(id).fingerprint.new_title(&examination.cmdline) {
            self.journal.change(id, Change::Title(title));
        }
        if let Some(lost @ 1..) = examination.payload.as_ref().map(|payload| payload.lost) {
            self.timeline(id).tally().without_ring = lost;
        }
        self.journal.change(id, Change::Checkup(describe::checkup(examination, self.live[&id].cpu_before)));
    }

    fn timeline(&mut self, id: ProcessId) -> &mut Timeline {
        self.unflushed.insert(id);
        let (shift, live) = (self.journal.shift(), self.get(id));
        live.timeline.get_or_insert_with(|| Box::new(Timeline::new(id, live.pid, shift)))
    }

    /// Runs `work` on the process's timeline if it has one, and passes on what comes of it.
    fn work_on<T: Default>(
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

    /// Gives a turn to every ring that may have something.
    pub fn visit_rings(&mut self) -> Haul {
        let mut haul = Haul::default();
        for Visit { id, may_go_quiet } in self.rounds.begin() {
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

    fn end_thread(&mut self, id: ProcessId, tid: u32, time: Time) {
        self.take_python_samples(time);
        self.attach_announced(id, false);
        self.work_on(id, |timeline, ids, bench| timeline.end_thread(tid, time, ids, bench));
        self.get(id).thread_ids.end(tid);
        self.journal.change(id, Change::ThreadEnded { tid, time });
    }

    fn end_program(&mut self, id: ProcessId, time: Time) {
        self.attach_announced(id, false);
        self.close_rings(id, time, true);
    }

    fn close_rings(&mut self, id: ProcessId, time: Time, is_gone: bool) {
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
    fn end(&mut self, id: ProcessId, time: Time, status: Option<Status>) {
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
