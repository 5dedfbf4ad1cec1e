//! Processes that no tracer of ours reports on: those that were let go, their descendants, and the whole tree where
//! ptrace is denied. They are found when they announce a ring, or by a census of `/proc`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use forkline_formats::process::{Birth, Hooks, Origin, Program};
use forkline_formats::{Change, ProcessId, Time};
use forkline_shm_ring::arena::Identity;
use forkline_tracer::proc::{self, Dir};
use forkline_tracer::{Exec, Pid};

use super::watch::Watch;
use super::{FIRST, Live, Roster, number};
use crate::record::describe;

const REMEMBERED_ENDS: usize = 256;

impl Roster {
    pub(super) fn pid_of(&self, id: ProcessId) -> Pid {
        Pid::from_raw(self.live[&id].pid as i32)
    }

    pub(super) fn start_watching(&mut self, id: ProcessId) {
        self.get(id).watch = Some(Watch::new(self.pid_of(id)));
        self.untraced.insert(id);
    }

    pub(super) fn stop_watching(&mut self, id: ProcessId, pid: u32) {
        self.unwatchable.remove(&id);
        if self.untraced.remove(&id) {
            self.recently_ended.truncate(REMEMBERED_ENDS - 1);
            self.recently_ended.push_front((pid, id));
        }
    }

    /// For a root that could not be traced. It may be gone already, so it is described by what it was asked to run.
    pub fn watch_root(&mut self, command: &[OsString]) {
        let dir = Dir::of(self.pid_of(FIRST));
        let argv = command.iter().flat_map(|word| word.as_bytes().iter().copied().chain([0])).collect();
        let exec = Exec { argv, cwd: std::env::current_dir().unwrap_or_default(), ..Exec::default() };
        self.start_untraced_program(FIRST, 0, &proc::running_program(&dir).unwrap_or(exec));
        self.start_watching(FIRST);
    }

    pub fn has_untraced(&self) -> bool {
        !self.untraced.is_empty()
    }

    /// When the round began in which something untraced would last have been noticed.
    fn earliest_unnoticed(&self, id: ProcessId) -> Time {
        let known = self.journal.tree().get(id);
        let since = known.map_or(0, |it| it.images.last().map_or(it.birth.time, |image| image.time + 1));
        self.previous_round.max(since)
    }

    fn start_untraced_program(&mut self, id: ProcessId, time: Time, exec: &Exec) {
        let program = Program { hooks: Hooks::Inherited, ..self.get(id).fingerprint.advance(exec) };
        self.start_program(id, time, program, describe::path(&exec.cwd));
    }

    pub fn take_census(&mut self) {
        let mut unvisited: Vec<_> = self.untraced.iter().copied().collect();
        if nix::sys::prctl::get_child_subreaper() == Ok(true) {
            // Orphans come to our main thread.
            let orphans = Dir::of(nix::unistd::getpid()).first_threads_children();
            unvisited.extend(orphans.into_iter().filter_map(|pid| self.add_if_new(pid, FIRST)).collect::<Vec<_>>());
        }
        while let Some(id) = unvisited.pop() {
            match self.live[&id].watch.as_ref().and_then(Watch::ending) {
                // The tracer has its exact status.
                Some(_) if Some(id) == self.root => {}
                Some(status) => self.end(id, self.clock.now(), Some(status)),
                None => {
                    let dir = Dir::of(self.pid_of(id));
                    self.refresh(id, &dir);
                    unvisited.extend(dir.children().into_iter().filter_map(|child| self.add_if_new(child, id)));
                }
            }
        }
    }

    fn add_if_new(&mut self, pid: Pid, parent: ProcessId) -> Option<ProcessId> {
        let status = self.find(pid).is_none().then(|| Dir::of(pid).status().ok())??;
        // One that has exited is known by its ring if at all, and the tracer will tell of its own.
        if status.is_traced_by_us() || status.has_exited() {
            return None;
        }
        let id = self.add_found(number(pid), status.inner_pid().filter(|&inner| inner != pid).map(number), parent);
        self.get(id).skew = self.clock.skew_of(pid);
        self.start_watching(id);
        Some(id)
    }

    fn add_found(&mut self, pid: u32, inner_pid: Option<u32>, parent: ProcessId) -> ProcessId {
        let known = self.live.get(&parent);
        let live = Live { arena: known.and_then(|parent| parent.arena.clone()), ..Live::default() };
        let late_pid = || self.recently_ended.iter().find(|(_, id)| *id == parent).map(|&(pid, _)| pid);
        let (time, ppid) =
            (self.earliest_unnoticed(parent), known.map(|parent| parent.pid).or_else(late_pid).unwrap_or(0));
        let birth = Birth {
            time,
            origin: Origin::Found,
            pid,
            inner_pid,
            parent: Some(parent),
            ppid,
            parent_tid: ppid,
            ..Birth::default()
        };
        self.add(birth, live)
    }

    /// Notes an exec or a new title, and frees the lanes of threads that have ended.
    fn refresh(&mut self, id: ProcessId, dir: &Dir) {
        if let Some(exec) = proc::running_program(dir) {
            let known = self.journal.tree().get(id).and_then(|process| process.program());
            let executable = describe::path(&exec.executable);
            if known.is_none_or(|program| program.executable != executable && !executable.is_empty()) {
                self.start_untraced_program(id, self.earliest_unnoticed(id), &exec);
            } else if let Some(title) = self.get(id).fingerprint.new_title(&exec.argv) {
                self.journal.change(id, Change::Title(title));
            }
        }
        let live = &self.live[&id];
        let rings = live.timeline.iter().flat_map(|timeline| &timeline.rings).filter(|_| live.pid == live.inner_pid);
        let is_gone = |tid: u32| {
            // SAFETY: signal 0 only asks whether the thread exists.
            let result = unsafe { libc::syscall(libc::SYS_tgkill, live.pid, tid, 0) };
            result != 0 && nix::errno::Errno::last() == nix::errno::Errno::ESRCH
        };
        for tid in rings.flat_map(|ring| ring.tids()).filter(|&tid| is_gone(tid)).collect::<Vec<_>>() {
            self.end_thread(id, tid, self.clock.now());
        }
    }

    /// For a process that has announced a ring, and that a census did not find.
    pub(super) fn add_announcer(&mut self, from: &Identity) -> ProcessId {
        let late_parent =
            self.recently_ended.iter().find(|(pid, _)| *pid == from.parent_pid && self.shares_our_pids(from));
        let parent = self.announcer(&Identity { pid: from.parent_pid, ..*from }).or(late_parent.map(|&(_, id)| id));
        let ancestor = parent.or(self.by_stamp.get(&from.stamp).copied()).or(self.untraced.iter().copied().min());
        if self.shares_our_pids(from) {
            let id = self.add_found(from.pid, None, ancestor.unwrap_or(FIRST));
            self.start_watching(id);
            return id;
        }
        // Its pid means nothing here, so we cannot tell when it ends, and it must not hide one of ours.
        let namesake = self.by_pid.get(&from.pid).copied();
        let id = self.add_found(from.pid, None, ancestor.unwrap_or(FIRST));
        self.unwatchable.insert(id, *from);
        self.sampler.remove(id);
        self.by_pid.remove(&from.pid);
        self.by_pid.extend(namesake.map(|namesake| (from.pid, namesake)));
        id
    }

    /// A ring from a later program than before means that the earlier ones were unmapped by an exec.
    pub(super) fn note_untraced_exec(&mut self, id: ProcessId, from: &Identity) {
        let Some(watch) = &mut self.get(id).watch else { return };
        let is_later = watch.image.map_or(from.stamp == 0, |earlier| from.image > earlier);
        watch.image = watch.image.max(Some(from.image));
        if is_later {
            self.close_rings(id, self.earliest_unnoticed(id), true);
        }
    }

    pub(super) fn introduced(&mut self, id: ProcessId, program: Program, cwd: String) {
        let known = self.journal.tree().get(id);
        // An introduction has only the start of a long command line.
        let is_same = |known: &Program| known.argv.join("\0").starts_with(&program.argv.join("\0"));
        let is_news = !known.and_then(|process| process.program()).is_some_and(is_same);
        let is_untraced = self.untraced.contains(&id) || known.is_some_and(|it| it.birth.origin == Origin::Found);
        if is_untraced && is_news && !program.argv.is_empty() {
            self.start_program(id, self.earliest_unnoticed(id), program, cwd);
        }
    }
}
