//! Which processes had the other end of a pipe or a socket.

use std::cmp::Reverse;
use std::net::SocketAddr;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::model::{ObjectKind, Process, Time, WaitObject};

/// An end that can end a wait at the other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum End<'a> {
    PipeReader(u64),
    PipeWriter(u64),
    /// The peer of the socket with this inode.
    PeerOf(u64),
    Port(u16),
    Path(&'a str),
}

pub(super) struct Holders<'a> {
    /// Each holder with the time until which it may have held the end, in order of that.
    by_end: FxHashMap<End<'a>, Vec<(Time, &'a Process)>>,
}

impl<'a> Holders<'a> {
    pub fn new(processes: &[&'a Process]) -> Self {
        let mut by_end: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for &process in processes {
            for held in &process.descriptors {
                let (it, until) = (&held.descriptor, held.until.unwrap_or(process.end_or(Time::MAX)));
                let ends = match it.kind {
                    ObjectKind::Pipe => [
                        it.can_read.then_some(End::PipeReader(it.inode)),
                        it.can_write.then_some(End::PipeWriter(it.inode)),
                    ],
                    _ => [(it.peer != 0).then_some(End::PeerOf(it.peer)), local_end(&it.address)],
                };
                for end in ends.into_iter().flatten() {
                    by_end.entry(end).or_default().push((until, process));
                }
            }
        }
        for holders in by_end.values_mut() {
            // A process that had the end by several descriptors held it until it closed the last.
            holders.sort_by_key(|&(until, process)| (process.id, Reverse(until)));
            holders.dedup_by_key(|(_, process)| process.id);
            holders.sort_by_key(|&(until, process)| (until, process.id));
        }
        Self { by_end }
    }

    /// Whether the recording says anything of descriptors.
    pub fn has_any(&self) -> bool {
        !self.by_end.is_empty()
    }

    /// The processes that had the other end of `object` at some time in `during`. Of very many it has those that gave
    /// it up first and those that gave it up last.
    pub fn of(&self, object: &WaitObject, during: Range<Time>) -> Vec<&'a Process> {
        const MAX_HOLDERS: usize = 128;
        let ends = match object.kind {
            ObjectKind::Pipe if object.is_for_room => [Some(End::PipeReader(object.id)), None],
            ObjectKind::Pipe => [Some(End::PipeWriter(object.id)), None],
            ObjectKind::Socket => [Some(End::PeerOf(object.id)), local_end(&object.name)],
            _ => [None, None],
        };
        for holders in ends.iter().flatten().filter_map(|end| self.by_end.get(end)) {
            let later = &holders[holders.partition_point(|&(until, _)| until < during.start)..];
            let (first, rest) = later.split_at(later.len().min(MAX_HOLDERS / 2));
            let kept = first.iter().chain(&rest[rest.len().saturating_sub(MAX_HOLDERS / 2)..]);
            let found = Vec::from_iter(kept.map(|&(_, process)| process).filter(|it| it.birth.time < during.end));
            if !found.is_empty() {
                return found;
            }
        }
        Vec::new()
    }
}

/// `None` for no address, or one that may be another machine's.
fn local_end(address: &str) -> Option<End<'_>> {
    match address.parse::<SocketAddr>() {
        Ok(address) => {
            let ip = address.ip().to_canonical();
            (ip.is_loopback() || ip.is_unspecified()).then_some(End::Port(address.port()))
        }
        Err(_) => (!address.is_empty()).then_some(End::Path(address)),
    }
}
