//! Keeps each process's PSS, such that those of one round add up.
//!
//! A fork, a write or an exit changes the PSS of idle relatives, so the whole tree is walked in one *sweep*, whose
//! readings take effect together. Between sweeps a process's PSS follows its anonymous memory: a new anonymous page is
//! shared with nobody. A forked child's share stays with its parent until the next sweep.

use std::collections::BTreeMap;

use anyhow::Result;
use forkline_formats::model::Origin;
use forkline_formats::{ProcessId, Time};
use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::resident::Resident;
use super::walker::{self, Reading, Rollup, Subject, Walker};

/// A walk holds up the process's `mmap`, `brk` and `fork`. A larger process is walked only while it is idle.
const MAX_RUNNING_BYTES: u64 = 4 << 30;
/// Copying a page on a write changes no count, so forked processes that run are swept this often, if the budget allows.
const REFRESH_NS: Time = 250_000_000;
/// The tree has changed if one part in this many of its RSS has.
const CHANGE: u64 = 20;

#[derive(Clone, Copy)]
enum Basis {
    /// It has a new address space, with nothing anonymous in it to share.
    Exec,
    /// What it has when first seen is counted in its parent.
    Fork,
    /// It runs in its parent's address space.
    Vfork,
    /// It is unreadable, or its start was not seen.
    Unknown,
    Known(Rollup),
}

struct Member {
    subject: Subject,
    /// The address space that its own was forked from, at any remove.
    family: u64,
    basis: Basis,
    /// It was running when it was found, so its first `exec` only names its program and changes no address space.
    awaits_program: bool,
    resident: Option<Resident>,
    /// What it had at the last sweep.
    swept: Resident,
    is_running: bool,
    reported: Option<u64>,
}

pub struct PssTracker {
    walker: Walker,
    members: BTreeMap<ProcessId, Member>,
    address_spaces: u64,
    /// The RSS of those that have left since the last sweep.
    departed_bytes: u64,
    /// By how much RSS has moved in this round.
    moved_bytes: u64,
    has_run: bool,
    last_sweep: Time,
}

impl PssTracker {
    pub fn start() -> Result<Self> {
        Ok(Self {
            walker: Walker::start()?,
            members: BTreeMap::new(),
            address_spaces: 0,
            departed_bytes: 0,
            moved_bytes: 0,
            has_run: false,
            last_sweep: 0,
        })
    }

    pub fn add(&mut self, id: ProcessId, pid: Pid, origin: Origin, parent: Option<ProcessId>) {
        let basis = match origin {
            Origin::Fork => Basis::Fork,
            Origin::Vfork => Basis::Vfork,
            _ => Basis::Unknown,
        };
        let family = parent.and_then(|parent| self.members.get(&parent)).map(|parent| parent.family);
        self.insert(id, pid, family, basis).awaits_program = matches!(origin, Origin::Attached | Origin::Found);
    }

    pub fn exec(&mut self, id: ProcessId) {
        let Some(member) = self.members.get_mut(&id) else { return };
        if !std::mem::take(&mut member.awaits_program) {
            let (pid, reported) = (member.subject.pid, member.reported);
            self.remove(id);
            self.insert(id, pid, None, Basis::Exec).reported = reported;
        }
    }

    fn insert(&mut self, id: ProcessId, pid: Pid, family: Option<u64>, basis: Basis) -> &mut Member {
        self.address_spaces += 1;
        let member = Member {
            subject: Subject { id, pid, address_space: self.address_spaces },
            family: family.unwrap_or(self.address_spaces),
            basis,
            awaits_program: false,
            resident: None,
            swept: Resident::default(),
            is_running: true,
            reported: None,
        };
        self.members.entry(id).or_insert(member)
    }

    pub fn remove(&mut self, id: ProcessId) {
        self.departed_bytes += self.members.remove(&id).map_or(0, |member| member.swept.total);
    }

    /// Has the next round report every PSS, changed or not.
    pub fn forget_reported(&mut self) {
        for member in self.members.values_mut() {
            member.reported = None;
        }
    }

    /// Takes in a finished sweep. Call it before the round's observations, which must be newer than its readings.
    pub fn begin_round(&mut self) {
        for (subject, reading) in self.walker.take_finished().unwrap_or_default() {
            let Some(member) = self.members.get_mut(&subject.id).filter(|it| it.subject == subject) else { continue };
            member.basis = match reading {
                Reading::Read(rollup) => Basis::Known(rollup),
                Reading::Shrunk => Basis::Fork,
                Reading::Unreadable => Basis::Unknown,
            };
            member.resident = None;
        }
    }

    /// Whether the process's memory must be read in this round even if it has not run.
    pub fn needs(&self, id: ProcessId) -> bool {
        self.members.get(&id).is_some_and(|it| it.resident.is_none() && !matches!(it.basis, Basis::Vfork))
    }

    /// Returns the process's PSS if that has changed. `resident` is `None` if it was not read.
    pub fn observe(&mut self, id: ProcessId, is_running: bool, resident: Option<Resident>) -> Option<u64> {
        let member = self.members.get_mut(&id).filter(|member| !matches!(member.basis, Basis::Vfork))?;
        member.is_running = is_running;
        self.has_run |= is_running;
        let resident = resident?;
        let before = member.resident.replace(resident).map_or(member.swept.total, |before| before.total);
        self.moved_bytes += resident.total.abs_diff(before);
        member.basis = match member.basis {
            Basis::Exec | Basis::Fork if !walker::is_readable(&Dir::of(member.subject.pid)) => Basis::Unknown,
            Basis::Exec => Basis::Known(Rollup::default()),
            Basis::Fork => Basis::Known(Rollup { pss: 0, anonymous: resident.anonymous }),
            other => other,
        };
        let Basis::Known(rollup) = member.basis else { return None };
        let pss = (rollup.pss + resident.anonymous).saturating_sub(rollup.anonymous).min(resident.total);
        if pss == member.reported.unwrap_or(0) {
            return None;
        }
        member.reported = Some(pss);
        Some(pss)
    }

    /// Begins a sweep if one is due. That is urgent once the tree has changed and come to rest.
    pub fn end_round(&mut self, now: Time) {
        let moved_bytes = std::mem::take(&mut self.moved_bytes);
        if !self.walker.is_ready(true) {
            return;
        }
        let is_too_large = |member: &&Member| member.is_running && member.bytes() > MAX_RUNNING_BYTES;
        // Readings of half a family would count the pages that it shares with the other half twice.
        let left_out = FxHashSet::from_iter(self.members.values().filter(is_too_large).map(|member| member.family));
        let is_swept = |member: &Member| member.resident.is_some() && !left_out.contains(&member.family);
        let is_any_forked = !self.members.values().filter(|it| is_swept(it)).map(|it| it.family).all_unique();
        let (mut total, mut changed) = (0, self.departed_bytes);
        for member in self.members.values().filter(|member| is_swept(member)) {
            total += member.bytes();
            changed += member.change(is_any_forked);
        }
        let is_urgent = changed > total / CHANGE && moved_bytes <= total / CHANGE;
        let is_stale = ((self.has_run && is_any_forked) || changed > 0) && now >= self.last_sweep + REFRESH_NS;
        if total > 0 && (is_urgent || is_stale || self.last_sweep == 0) && self.walker.is_ready(is_urgent) {
            let mut subjects = Vec::new();
            for member in self.members.values_mut().filter(|member| is_swept(member)) {
                member.swept = member.resident.unwrap_or_default();
                subjects.push(member.subject);
            }
            self.walker.begin(subjects);
            (self.departed_bytes, self.has_run, self.last_sweep) = (0, false, now);
        }
    }
}

impl Member {
    fn bytes(&self) -> u64 {
        self.resident.map_or(0, |resident| resident.total)
    }

    /// The bytes that have come or gone since the last sweep, of those that may be shared.
    fn change(&self, is_anonymous_shared: bool) -> u64 {
        let shareable = |it: Resident| if is_anonymous_shared { it.total } else { it.total - it.anonymous };
        shareable(self.resident.unwrap_or_default()).abs_diff(shareable(self.swept))
    }
}
