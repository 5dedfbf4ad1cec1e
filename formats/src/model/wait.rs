//! What threads wait on, and who ends their waits.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

pub use forkline_wire::wait::{ObjectKind, Outcome};
use serde::{Deserialize, Serialize};

use super::time::Time;

/// Something that a thread can wait on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct WaitObject {
    /// What it is, which says what `id` and `name` mean.
    #[serde(with = "by_number")]
    pub kind: ObjectKind,
    /// An inode, an address or a pid, or 0.
    pub id: u64,
    /// A path or an address such as `127.0.0.1:8000`, `[::1]:8000` or `@abstract`. It may be empty.
    pub name: String,
    /// For a pipe or a socket: whether the thread waits for room to write, and not for data.
    pub is_for_room: bool,
}

impl WaitObject {
    /// An object with no name.
    pub fn new(kind: ObjectKind, id: u64) -> Self {
        Self { kind, id, ..Self::default() }
    }
}

/// A phrase that can follow "waits on". The name in it is as the target gave it.
impl Display for WaitObject {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (unnamed, before_name) = match self.kind {
            ObjectKind::Unknown => ("something unknown", ""),
            ObjectKind::Timer => ("a timer", ""),
            ObjectKind::Child => ("a child's exit", ""),
            ObjectKind::Thread => ("a thread's exit", ""),
            ObjectKind::Signal => ("a signal", ""),
            ObjectKind::Pipe => ("a pipe", "the FIFO "),
            ObjectKind::Socket => ("a socket", "a socket to "),
            ObjectKind::Listener => ("a listening socket", "a socket listening at "),
            ObjectKind::EventFd => ("an eventfd", ""),
            ObjectKind::Device => ("a device", "the device "),
            ObjectKind::File => ("a file", "the file "),
            ObjectKind::FileLock => ("a file lock", "the lock on "),
            ObjectKind::Semaphore => ("a semaphore", ""),
            ObjectKind::SharedSemaphore => ("a shared semaphore", ""),
            ObjectKind::Mutex => ("a mutex", ""),
            ObjectKind::Condition => ("a condition variable", ""),
            ObjectKind::Futex => ("a futex", ""),
            ObjectKind::Gil => ("the GIL", ""),
            ObjectKind::Descriptors => ("a set of descriptors", ""),
            ObjectKind::Lock => ("a lock", ""),
            ObjectKind::Lookup => ("a name lookup", "the lookup of "),
            ObjectKind::Gpu => ("the GPU", ""),
        };
        let room = if self.is_for_room { "room in " } else { "" };
        match self.name.is_empty() || before_name.is_empty() {
            true => write!(f, "{room}{unnamed}"),
            false => write!(f, "{room}{before_name}{}", self.name),
        }
    }
}

/// What the hooks know of a blocking call that has returned.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Wait {
    /// What it waited on. For a poll, that is the descriptor which ended the wait.
    pub object: Arc<WaitObject>,
    /// How it ended.
    pub outcome: Outcome,
    /// Who was seen to end it.
    pub waker: Option<Waker>,
}

/// The thread that a hook saw end a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waker {
    /// Its id, as forkline sees it. It may be of any process of the recording.
    pub tid: u32,
    /// How long before the call returned it did so.
    pub latency_ns: u64,
}

/// What a look from outside found a blocked thread to be waiting on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Blocked {
    /// Any one of these would end the wait. Only a poll has several, and at most [`Self::MAX_OBJECTS`].
    pub objects: Vec<WaitObject>,
    /// Whether the call has a timeout.
    pub is_timed: bool,
    /// The thread that held the lock at that moment, if that is known.
    pub holder: Option<u32>,
}

impl Blocked {
    /// The most objects that a recording keeps for one wait.
    pub const MAX_OBJECTS: usize = 64;

    /// One object that stands for all of them.
    pub(crate) fn object(&self) -> WaitObject {
        match &self.objects[..] {
            [] => WaitObject::default(),
            [only] => only.clone(),
            _ => WaitObject::new(ObjectKind::Descriptors, 0),
        }
    }
}

/// Threads in untimed waits that only each other, or the dead, could end.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Deadlock {
    /// When it was first seen.
    pub found: Time,
    /// When it was first seen to be over, as when a member has been killed.
    pub ended: Option<Time>,
    /// The threads that wait for each other, and any dead holder. Threads that only wait for these are left out.
    pub members: Vec<DeadlockMember>,
}

/// One thread of a deadlock. Ids are as forkline sees them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeadlockMember {
    /// Its process, or 0 for a dead thread whose process is not known.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// What it waits on, or `None` if it has ended while it held what another member waits on.
    pub waits_on: Option<WaitObject>,
    /// The members that could end its wait.
    pub waits_for: Vec<u32>,
}

/// Stores an [`ObjectKind`] in a note as its number.
pub(super) mod by_number {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::ObjectKind;

    pub fn serialize<S: Serializer>(kind: &ObjectKind, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(*kind as u64)
    }

    /// A kind that a later version added reads as unknown.
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectKind, D::Error> {
        Ok(ObjectKind::from_number(u64::deserialize(deserializer)?).unwrap_or_default())
    }
}
