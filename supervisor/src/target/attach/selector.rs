//! Finds the user's own processes by their command lines and by what they use.

use forkline_tracer::Pid;
use forkline_tracer::proc::{Dir, OWN};
use nix::unistd::getpid;
use regex::bytes::Regex;
use rustc_hash::FxHashSet;

/// A process, as told from a later one with its pid. Older ones sort first, so parents come before their children.
pub(super) type Identity = (u64, Pid);

pub(super) fn identity(pid: Pid) -> Identity {
    (Dir::of(pid).start_time().unwrap_or(0), pid)
}

pub struct Selector {
    pattern: Option<Regex>,
    needs_cuda: bool,
    /// The processes that have been given out, and our own ancestors, which never will be.
    excluded: FxHashSet<Identity>,
}

impl Selector {
    /// A process must meet both conditions.
    pub fn new(pattern: Option<Regex>, needs_cuda: bool) -> Self {
        // The shell that started us may have the pattern in its own command line.
        let parent = |&pid: &Pid| Dir::of(pid).status().ok()?.pid_field("PPid");
        Self { pattern, needs_cuda, excluded: std::iter::successors(Some(getpid()), parent).map(identity).collect() }
    }

    /// The processes that match now and have not before, oldest first.
    pub fn new_matches(&mut self) -> Vec<Pid> {
        let shown = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let dirs = shown.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Dir::from_proc_id);
        let mut matches: Vec<_> = dirs.filter_map(|dir| self.if_new_match(&dir)).collect();
        matches.sort_unstable();
        self.excluded.extend(&matches);
        matches.into_iter().map(|(_, pid)| pid).collect()
    }

    /// The cheapest tests come first.
    fn if_new_match(&self, dir: &Dir) -> Option<Identity> {
        let words = dir.read("cmdline").ok().filter(|words| !words.is_empty())?;
        let line: Vec<_> = words.iter().map(|&byte| if byte == 0 { b' ' } else { byte }).collect();
        if self.pattern.as_ref().is_some_and(|pattern| !pattern.is_match(line.trim_ascii_end())) {
            return None;
        }
        let status = dir.status().ok()?;
        let is_eligible = status.number("Uid") == OWN.status.number("Uid")
            && status.field("Name") != OWN.status.field("Name")
            && !status.is_traced_by_us();
        let identity = status.pid().filter(|_| is_eligible).map(identity).filter(|it| !self.excluded.contains(it))?;
        let has_driver =
            || std::fs::read(dir.path("maps")).is_ok_and(|maps| memchr::memmem::find(&maps, b"/libcuda.so").is_some());
        (!self.needs_cuda || has_driver()).then_some(identity)
    }
}
