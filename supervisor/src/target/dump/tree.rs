//! The machine's processes at one moment: whose children they are, and which forkline supervises them.

use std::collections::BTreeMap;

use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;
use rustc_hash::{FxHashMap, FxHashSet};

use super::supervisor::is_supervisor;
use crate::signals::PROBE_NAME;

struct Entry {
    parent: Option<Pid>,
    tracer: Option<Pid>,
    name: String,
}

pub struct Processes {
    entries: BTreeMap<Pid, Entry>,
    supervisors: FxHashSet<Pid>,
}

impl Processes {
    pub fn list() -> Self {
        let names = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let ids = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let statuses = Vec::from_iter(ids.filter_map(|id| Some((id, Dir::from_proc_id(id).status().ok()?))));
        // `/proc` may be that of an outer PID namespace.
        let pids = FxHashMap::from_iter(statuses.iter().filter_map(|(id, status)| Some((*id, status.pid()?))));
        let mut entries = BTreeMap::new();
        for (id, status) in &statuses {
            let [parent, tracer] = ["PPid", "TracerPid"].map(|name| pids.get(&status.number(name)?).copied());
            let name = status.field("Name").unwrap_or_default().to_owned();
            entries.extend(pids.get(id).map(|&pid| (pid, Entry { parent, tracer, name })));
        }
        // One that traces nothing, as where ptrace is denied, is still known by its probe.
        let candidates = entries.values().flat_map(|entry| [entry.tracer, entry.parent.filter(|_| entry.is_probe())]);
        let mut supervisors = FxHashSet::from_iter(candidates.flatten());
        supervisors.retain(|&pid| is_supervisor(pid));
        Self { entries, supervisors }
    }

    /// The forkline that traces the process or an ancestor, or is an ancestor itself.
    pub fn supervisor_of(&self, pid: Pid) -> Option<Pid> {
        let lineage = std::iter::successors(self.entries.get(&pid), |entry| self.entries.get(&entry.parent?));
        // A pid that was reused during the listing could make a loop.
        let mut candidates = lineage.take(self.entries.len()).flat_map(|entry| [entry.tracer, entry.parent]).flatten();
        candidates.find(|candidate| self.supervisors.contains(candidate))
    }

    /// `roots` and their descendants, each before its children. A supervisor stands for its job, orphans included.
    pub fn under(&self, roots: &[Pid]) -> Vec<Pid> {
        let mut children = FxHashMap::<_, Vec<_>>::default();
        for (&pid, entry) in &self.entries {
            let supervisor = entry.tracer.filter(|tracer| self.supervisors.contains(tracer));
            for above in entry.parent.into_iter().chain(supervisor) {
                children.entry(above).or_default().push(pid);
            }
        }
        let (mut tops, all) = walk(&children, roots);
        // One root may be below another, so the order comes from a second walk, from those whose parent is not found.
        tops.retain(|pid| self.entries.get(pid).and_then(|entry| entry.parent).is_none_or(|it| !all.contains(&it)));
        let (mut pids, _) = walk(&children, &[&tops, roots].concat());
        pids.retain(|&pid| !self.is_forkline(pid));
        pids
    }

    fn is_forkline(&self, pid: Pid) -> bool {
        let is_probe =
            |entry: &Entry| entry.is_probe() && entry.parent.is_some_and(|it| self.supervisors.contains(&it));
        pid == nix::unistd::getpid() || self.supervisors.contains(&pid) || self.entries.get(&pid).is_some_and(is_probe)
    }
}

/// `tops` and their descendants, depth first and each once, as a list and as a set.
fn walk(children: &FxHashMap<Pid, Vec<Pid>>, tops: &[Pid]) -> (Vec<Pid>, FxHashSet<Pid>) {
    let mut found = Vec::new();
    let mut seen = FxHashSet::default();
    let mut pending = Vec::from_iter(tops.iter().rev().copied());
    while let Some(pid) = pending.pop() {
        if seen.insert(pid) {
            found.push(pid);
            pending.extend(children.get(&pid).into_iter().flatten().rev());
        }
    }
    (found, seen)
}

impl Entry {
    fn is_probe(&self) -> bool {
        self.name.as_bytes() == PROBE_NAME.to_bytes()
    }
}
