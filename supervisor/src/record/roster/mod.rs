//! The live processes: which they are, which rings are theirs, and what the journal is told of them.

mod announcements;
mod attached;
mod lives;
mod python;
mod recordings;
mod rounds;
mod timelines;
mod untraced;
mod usage;
mod watch;

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use forkline_formats::process::Birth;
use forkline_formats::{Change, ProcessId, Time};
use forkline_shm_ring::arena::Identity;
use forkline_tracer::{Pid, Remote};
use rustc_hash::{FxHashMap, FxHashSet};

use self::announcements::Announcements;
use self::rounds::Rounds;
use self::watch::Watch;
use super::arena::Arena;
use super::clock::Clock;
use super::describe::Fingerprint;
use super::journal::Journal;
use super::names_seen::NamesSeen;
use super::python::PythonSampler;
use super::ring::Workbench;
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

/// The threads that watch processes from outside.
pub struct Samplers {
    usage: Sampler,
    python: Option<PythonSampler>,
}

impl Samplers {
    pub fn start(clock: Clock, python_frequency: Option<u32>) -> Self {
        let python = python_frequency.and_then(|frequency| PythonSampler::start(clock, frequency));
        Self { usage: Sampler::start(clock), python }
    }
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
        samplers: Samplers,
        remote: Remote,
        search: HookSearch,
        is_shut: Arc<AtomicBool>,
    ) -> Self {
        Self {
            journal,
            clock,
            bench: Workbench::new(clock),
            sampler: samplers.usage,
            python: samplers.python,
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
}
