//! One thread's wait: its objects, and how to find those who could end it.

use forkline_formats::model::{Blocked, ObjectKind, WaitObject};
use forkline_shm_ring::links::Taker;
use forkline_tracer::Pid;
use forkline_tracer::proc::FileId;

/// Something that several processes can have, and with which they can end a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Resource {
    ReadEnd(FileId),
    WriteEnd(FileId),
    Socket(FileId),
    /// A descriptor through which the file is locked.
    Lock(FileId),
    /// A shared mapping of the file.
    Mapping(FileId),
}

/// Who can reach an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Anyone,
    OwnProcess,
    Process(Pid),
    /// The child that the object names, or any.
    Children,
    /// A listener whose address only the process's parent and children know.
    Family,
    Holders(Resource),
    /// The same for what has a name, by which anyone might open it yet.
    HoldersOrAnyone(Resource),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub object: WaitObject,
    pub reach: Reach,
}

impl Target {
    pub fn new(kind: ObjectKind, id: u64, reach: Reach) -> Self {
        Self { object: WaitObject::new(kind, id), reach }
    }

    /// One with no id, that anyone might act on.
    pub fn of_kind(kind: ObjectKind) -> Self {
        Self::new(kind, 0, Reach::Anyone)
    }

    pub fn named(mut self, name: String) -> Self {
        self.object.name = name;
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    /// The one thread that can end the wait, by its id in the waiter's PID namespace.
    Thread(u32),
    /// The thread that the hooks saw take a semaphore.
    Taker(Taker),
    /// The process that took a file lock, which others may share.
    Process(Pid),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Wait {
    pub targets: Vec<Target>,
    pub is_timed: bool,
    pub holder: Option<Holder>,
}

impl Wait {
    pub fn on(target: Target) -> Self {
        Self { targets: vec![target], ..Self::default() }
    }

    pub fn is_on(&self, kind: ObjectKind) -> bool {
        self.targets.iter().any(|target| target.object.kind == kind)
    }

    /// `translate` gives our id for one in the waiter's PID namespace.
    pub fn into_blocked(self, translate: impl FnOnce(u32) -> Option<u32>) -> Blocked {
        let holder = match self.holder {
            Some(Holder::Thread(tid)) if !self.is_on(ObjectKind::Thread) => translate(tid),
            Some(Holder::Taker(taker)) => Some(taker.tid),
            Some(Holder::Process(pid)) => Some(pid.as_raw() as u32),
            _ => None,
        };
        let objects = self.targets.into_iter().take(Blocked::MAX_OBJECTS).map(|target| target.object).collect();
        Blocked { objects, is_timed: self.is_timed, holder }
    }
}
