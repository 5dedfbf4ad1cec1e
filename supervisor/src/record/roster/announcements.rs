//! Matches what is announced in the arenas with the process that announced it.
//!
//! The tracer tells of a process before that runs. So once the messages that were waiting at the time of a look have
//! been applied, whoever announced something before that look is either on the roster or untraced.

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, TryRecvError};

use forkline_formats::ProcessId;
use forkline_shm_ring::arena::{Identity, Message};
use forkline_tracer::proc::{self, Dir};
use forkline_tracer::{Pid, ReleaseReason, Remote, Subject};

use super::Roster;
use crate::record::arena::Arena;
use crate::record::ring::OpenRing;

struct AnnouncedRing {
    arena: Rc<Arena>,
    slot: usize,
    bytes: usize,
    from: Identity,
    /// It was there at this round's first look.
    is_due: bool,
}

pub(super) struct Announcements {
    main: Rc<Arena>,
    /// Each lasts to the end of the round in which the last process ends that was handed it or has inherited it.
    private: Vec<Rc<Arena>>,
    remote: Remote,
    pid_namespace: Option<u32>,
    rings: Vec<AnnouncedRing>,
    /// Requests that the tracer is working on, and the slots whose freeing will answer them.
    requests: Vec<(Receiver<()>, Rc<Arena>, usize)>,
}

impl Announcements {
    pub fn new(main: Arena, remote: Remote) -> Self {
        let pid_namespace = proc::pid_namespace(&Dir::of(nix::unistd::getpid()));
        Self {
            main: Rc::new(main),
            private: Vec::new(),
            remote,
            pid_namespace,
            rings: Vec::new(),
            requests: Vec::new(),
        }
    }

    fn arenas(&self) -> Vec<Rc<Arena>> {
        self.private.iter().chain([&self.main]).cloned().collect()
    }

    /// Slots are reused in any order, so this puts an earlier program's ring before a later one's.
    fn take_rings(&mut self, mut is_wanted: impl FnMut(&AnnouncedRing) -> bool) -> Vec<AnnouncedRing> {
        let mut rings: Vec<_> = self.rings.extract_if(.., |ring| is_wanted(ring)).collect();
        rings.sort_by_key(|ring| ring.from.image);
        rings
    }

    fn look(&mut self, arena: &Rc<Arena>) {
        for (slot, announcement) in arena.new_announcements() {
            let (arena, from) = (arena.clone(), announcement.from);
            match announcement.message {
                Message::Ring { bytes } => self.rings.push(AnnouncedRing { arena, slot, bytes, from, is_due: false }),
                Message::LetGo { tid } => {
                    let subject =
                        Subject::InNamespace { tid: Pid::from_raw(tid as i32), namespace: from.pid_namespace };
                    self.requests.push((self.remote.release(subject, ReleaseReason::OtherTracer), arena, slot));
                }
            }
        }
    }
}

impl Roster {
    pub fn add_arena(&mut self, pid: Pid, arena: Arena) {
        let Some(id) = self.find(pid) else { return };
        let arena = Rc::new(arena);
        arena.gate().set_shut(self.is_shut.load(Relaxed));
        self.announcements.private.push(arena.clone());
        self.get(id).arena = Some(arena);
    }

    pub fn drop_unused_arenas(&mut self) {
        self.announcements.private.retain(|arena| Rc::strong_count(arena) > 1);
    }

    pub fn arenas(&self) -> Vec<Rc<Arena>> {
        self.announcements.arenas()
    }

    pub(super) fn close_arenas(&mut self) {
        self.set_shut(true);
        self.arenas().iter().for_each(|arena| arena.close());
    }

    /// Whether some process is waiting for the tracer to let go.
    pub fn has_open_requests(&self) -> bool {
        !self.announcements.requests.is_empty()
    }

    /// The round's first step, before the messages.
    pub fn look_for_announcements(&mut self) {
        let announcements = &mut self.announcements;
        announcements.arenas().iter().for_each(|arena| announcements.look(arena));
        announcements.rings.iter_mut().for_each(|ring| ring.is_due = true);
        announcements.requests.retain(|(done, arena, slot)| {
            let is_open = done.try_recv() == Err(TryRecvError::Empty);
            if !is_open {
                arena.free(*slot);
            }
            is_open
        });
    }

    /// The step after the messages.
    pub fn settle_announcements(&mut self) {
        let is_stranger =
            |ring: &AnnouncedRing| ring.is_due && !ring.from.stamp_is_own && self.announcer(&ring.from).is_none();
        // A census ends the processes that are gone, so it must come while their rings can still be found.
        if self.announcements.rings.iter().any(is_stranger) {
            self.take_census();
        }
        for ring in self.announcements.take_rings(|ring| ring.is_due) {
            match self.announcer(&ring.from) {
                Some(id) => self.attach(id, ring),
                // A stamp that nobody has is forged.
                None if ring.from.stamp_is_own => {}
                None => {
                    let id = self.add_announcer(&ring.from);
                    self.attach(id, ring);
                }
            }
        }
    }

    /// Something of this process's is ending, so its rings cannot wait for the end of the round.
    pub(super) fn attach_announced(&mut self, id: ProcessId, is_last_chance: bool) {
        let live = &self.live[&id];
        let (stamp, inner_pid) = (live.stamp, live.inner_pid);
        let arena = live.arena.clone().unwrap_or_else(|| self.announcements.main.clone());
        self.announcements.look(&arena);
        // Its pid alone could also be that of a later program, which the tracer has yet to tell of.
        let is_by_pid =
            |from: &Identity| from.pid == inner_pid && (is_last_chance || (1..=stamp).contains(&from.stamp));
        let may_be_its = |from: &Identity| if from.stamp_is_own { from.stamp == stamp } else { is_by_pid(from) };
        for ring in self.announcements.take_rings(|ring| may_be_its(&ring.from)) {
            match self.announcer(&ring.from) {
                Some(announcer) if announcer == id => self.attach(id, ring),
                _ => self.announcements.rings.push(ring),
            }
        }
    }

    /// Whether the ids that it gives mean the same to us.
    pub(super) fn shares_our_pids(&self, from: &Identity) -> bool {
        let stamped = self.by_stamp.get(&from.stamp).map(|id| &self.live[id]);
        match from.pid_namespace {
            0 => stamped.is_none_or(|ancestor| ancestor.pid == ancestor.inner_pid),
            namespace => self.announcements.pid_namespace.is_none_or(|ours| ours == namespace),
        }
    }

    pub(super) fn announcer(&self, from: &Identity) -> Option<ProcessId> {
        if from.stamp_is_own {
            return self.by_stamp.get(&from.stamp).copied();
        }
        if self.shares_our_pids(from) {
            return self.by_pid.get(&from.pid).copied();
        }
        let is_elsewhere = |pid: u32| {
            let its = proc::pid_namespace(&Dir::of(Pid::from_raw(pid as i32)));
            from.pid_namespace != 0 && its.is_some_and(|its| its != from.pid_namespace)
        };
        let namesakes = self.live.iter().filter(|(_, live)| live.inner_pid == from.pid && live.pid != live.inner_pid);
        let is_same =
            |it: &Identity| (it.pid_namespace, it.pid, it.image) == (from.pid_namespace, from.pid, from.image);
        let unwatchable = self.unwatchable.iter().find(|(_, known)| is_same(known)).map(|(&id, _)| id);
        unwatchable.or_else(|| namesakes.filter(|(_, live)| !is_elsewhere(live.pid)).map(|(&id, _)| id).max())
    }

    fn attach(&mut self, announcer: ProcessId, ring: AnnouncedRing) {
        let lender = self.borrowers.get(&announcer).copied().filter(|lender| self.live.contains_key(lender));
        let id = lender.unwrap_or(announcer);
        if !ring.from.stamp_is_own {
            self.note_untraced_exec(id, &ring.from);
            self.get(id).arena = Some(ring.arena.clone());
        }
        match OpenRing::open(ring.arena, ring.slot, ring.bytes) {
            Ok(open) => {
                let rings = &mut self.timeline(id).rings;
                rings.reserve_exact(1);
                rings.push(open);
                self.rounds.mark_active(id);
            }
            Err(error) if error.kind() == std::io::ErrorKind::InvalidData => self.timeline(id).tally().corrupt = true,
            Err(_) => self.timeline(id).tally().unread = true,
        }
    }
}
