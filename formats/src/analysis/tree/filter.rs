//! The processes that the options keep.

use rustc_hash::FxHashMap;

use super::Options;
use crate::analysis::signals::{SIGPIPE, SIGTERM};
use crate::file::Recording;
use crate::model::{Process, ProcessId, Sender, Status};

/// A broken pipe is how a pipeline's first stages usually end, and an ancestor's SIGTERM how a pool's workers do.
pub(crate) fn has_failed(recording: &Recording, process: &Process) -> bool {
    let sender = process.signal_source.as_ref().map(|source| &source.sender);
    let mut lineage = recording.tree().lineage(process.id);
    match process.end.map(|end| end.status) {
        _ if !process.failed_execs.is_empty() => true,
        None | Some(Status::Exited(0) | Status::Signaled(SIGPIPE) | Status::Unknown) => false,
        Some(Status::Signaled(SIGTERM)) => {
            !matches!(sender, Some(&Sender::Process { pid, .. }) if lineage.any(|it| it.birth.ppid == pid))
        }
        Some(_) => true,
    }
}

/// What is known of a process and all that it started.
#[derive(Clone, Copy, Default)]
pub(super) struct Subtree {
    pub processes: u64,
    pub failures: u64,
    /// The longest life among them.
    pub longest_ns: u64,
}

/// The kept processes, as a tree.
pub(super) struct Kept<'a> {
    pub recording: &'a Recording,
    /// How many levels the whole tree has below its roots.
    pub depth: usize,
    /// In order of birth. The roots are under `None`.
    children: FxHashMap<Option<ProcessId>, Vec<&'a Process>>,
    subtrees: FxHashMap<ProcessId, Subtree>,
}

impl<'a> Kept<'a> {
    pub fn new(recording: &'a Recording, options: &Options) -> Self {
        let tree = recording.tree();
        let mut depths = FxHashMap::<ProcessId, usize>::default();
        for process in tree.iter() {
            depths.insert(process.id, tree.parent(process).map_or(0, |parent| depths[&parent.id] + 1));
        }
        let depth = depths.values().max().copied().unwrap_or(0);
        let mut kept = Self { recording, depth, children: FxHashMap::default(), subtrees: FxHashMap::default() };
        // Children come first, and a process has a subtree once anything under it matches.
        for process in tree.iter().rev() {
            let (life_ns, has_failed) = (kept.life_ns(process), has_failed(recording, process));
            let matches = (has_failed || !options.failed_only) && Some(life_ns) >= options.min_duration_ns;
            let Some(below) = kept.subtrees.get(&process.id).copied().or(matches.then(Subtree::default)) else {
                continue;
            };
            let own = below.with(Subtree { processes: 1, failures: has_failed.into(), longest_ns: life_ns });
            kept.subtrees.insert(process.id, own);
            let parent = tree.parent(process).map(|parent| parent.id);
            if let Some(parent) = parent {
                let of_parent = kept.subtrees.entry(parent).or_default();
                *of_parent = of_parent.with(own);
            }
            if options.depth.is_none_or(|depth| depths[&process.id] <= depth) {
                kept.children.entry(parent).or_default().push(process);
            }
        }
        for siblings in kept.children.values_mut() {
            siblings.reverse();
        }
        kept
    }

    pub fn children(&self, parent: Option<&Process>) -> &[&'a Process] {
        self.children.get(&parent.map(|parent| parent.id)).map_or(&[], Vec::as_slice)
    }

    pub fn len(&self) -> usize {
        self.children.values().map(Vec::len).sum()
    }

    pub fn subtree(&self, process: &Process) -> Subtree {
        self.subtrees[&process.id]
    }

    pub fn life_ns(&self, process: &Process) -> u64 {
        self.recording.end_of(process) - process.birth.time
    }
}

impl Subtree {
    pub fn with(self, other: Self) -> Self {
        Self {
            processes: self.processes + other.processes,
            failures: self.failures + other.failures,
            longest_ns: self.longest_ns.max(other.longest_ns),
        }
    }
}
