//! The pipes and sockets that a process was seen to have, which tell who could end a wait on one.

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::time::Time;
use super::wait::{ObjectKind, by_number};

/// An end of a pipe, a FIFO or a socket that a process has open.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Descriptor {
    /// [`ObjectKind::Pipe`], [`ObjectKind::Socket`] or [`ObjectKind::Listener`].
    #[serde(with = "by_number")]
    pub kind: ObjectKind,
    /// The inode of the pipe or the socket.
    pub inode: u64,
    /// Whether it is open for reading.
    pub can_read: bool,
    /// Whether it is open for writing.
    pub can_write: bool,
    /// The inode of the socket at the other end, or 0.
    pub peer: u64,
    /// A socket's own address, written as [`WaitObject::name`](super::WaitObject::name) is.
    pub address: String,
}

/// A descriptor that a process was seen to have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HeldDescriptor {
    /// The descriptor.
    pub descriptor: Descriptor,
    /// When the process was first seen without it.
    pub until: Option<Time>,
}

/// Notes that a process had just the descriptors `held` at `time`. Of those that it has closed, the latest are kept.
pub(super) fn update_descriptors(known: &mut Vec<HeldDescriptor>, time: Time, held: Vec<Descriptor>) {
    const MAX_CLOSED: usize = 256;
    let present = FxHashSet::from_iter(&held);
    known.retain(|known| !present.contains(&known.descriptor));
    known.drain(..known.len().saturating_sub(MAX_CLOSED));
    for closed in known.iter_mut() {
        closed.until.get_or_insert(time);
    }
    known.reserve_exact(held.len());
    known.extend(held.into_iter().map(|descriptor| HeldDescriptor { descriptor, until: None }));
}
