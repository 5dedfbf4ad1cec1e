//! What targets announce in the arenas: new rings, and requests that the tracer detach.
//!
//! The tracer reports a process before that runs. So once the messages that were waiting at the time of a poll have
//! been applied, whoever announced something before that poll is either in the process table or untraced.

use std::rc::Rc;
use std::sync::mpsc::{Receiver, TryRecvError};

use forkline_shm_ring::arena::{Identity, Message};
use forkline_tracer::{Pid, ReleaseReason, ThreadRef, TracerHandle};

use super::arena::Arena;

pub struct AnnouncedRing {
    pub arena: Rc<Arena>,
    pub slot: usize,
    pub bytes: usize,
    pub from: Identity,
    /// It was there at this round's first poll, so the tracer's reports of its process have been applied.
    pub is_due: bool,
}

/// A request that the tracer is working on. Freeing its slot tells the target that the tracer has detached.
struct DetachRequest {
    done: Receiver<()>,
    arena: Rc<Arena>,
    slot: usize,
}

pub struct Announcements {
    tracer: TracerHandle,
    /// Rings that have yet to be matched with a process.
    rings: Vec<AnnouncedRing>,
    requests: Vec<DetachRequest>,
}

impl Announcements {
    pub fn new(tracer: TracerHandle) -> Self {
        Self { tracer, rings: Vec::new(), requests: Vec::new() }
    }

    /// A round's first step, before the tracer's messages are applied.
    pub fn poll_all(&mut self, arenas: &[Rc<Arena>]) {
        for arena in arenas {
            self.poll(arena);
        }
        for ring in &mut self.rings {
            ring.is_due = true;
        }
        for request in self.requests.extract_if(.., |request| request.done.try_recv() != Err(TryRecvError::Empty)) {
            request.arena.free(request.slot);
        }
    }

    pub fn poll(&mut self, arena: &Rc<Arena>) {
        for (slot, announcement) in arena.new_announcements() {
            let (arena, from) = (arena.clone(), announcement.from);
            match announcement.message {
                Message::Ring { bytes } => self.rings.push(AnnouncedRing { arena, slot, bytes, from, is_due: false }),
                Message::Detach { tid } => {
                    let thread =
                        ThreadRef::InNamespace { tid: Pid::from_raw(tid as i32), namespace: from.pid_namespace };
                    let done = self.tracer.release(thread, ReleaseReason::OtherTracer);
                    self.requests.push(DetachRequest { done, arena, slot });
                }
            }
        }
    }

    /// Whether some process is waiting for the tracer to detach.
    pub fn has_open_requests(&self) -> bool {
        !self.requests.is_empty()
    }

    pub fn rings(&self) -> &[AnnouncedRing] {
        &self.rings
    }

    /// Slots are reused in any order, so this puts an earlier program's ring before a later one's.
    pub fn take_rings(&mut self, mut is_wanted: impl FnMut(&AnnouncedRing) -> bool) -> Vec<AnnouncedRing> {
        let mut rings: Vec<_> = self.rings.extract_if(.., |ring| is_wanted(ring)).collect();
        rings.sort_by_key(|ring| ring.from.image);
        rings
    }
}
