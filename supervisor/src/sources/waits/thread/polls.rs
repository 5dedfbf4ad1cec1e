//! The descriptors that a poll, a select or an epoll waits on.

use std::fs::File;
use std::io::Read;
use std::time::{Duration, Instant};

use forkline_formats::model::{Blocked, ObjectKind};
use forkline_tracer::proc::Dir;
use rustc_hash::FxHashMap;

use super::call::{Interest, Request};
use super::files;
use super::look::{Effort, Look};
use super::wait::Target;

const MAX_COMPLETE: usize = 4096;
/// A quick look reads this many descriptors afresh.
const FEW: usize = 2;
/// For this long, a quick look takes a larger set to be what it was.
const REUSE: Duration = Duration::from_millis(250);
/// The kernel locks an epoll set while it prints all of it, so one that was too large is left alone for this long.
const LARGE_SET_PAUSE: Duration = Duration::from_secs(10);
const MAX_REMEMBERED: usize = 64;
const EPOLL_LINE_BYTES: usize = 128;

/// What one process's polls were lately seen to wait on.
#[derive(Default)]
pub struct Polls {
    descriptors: FxHashMap<(u32, bool), (Instant, Target)>,
    epolls: FxHashMap<u32, (Instant, Option<Vec<Target>>)>,
}

/// What stands for the descriptors that were not read.
fn unread() -> Target {
    Target::of_kind(ObjectKind::Descriptors)
}

fn limit(look: &Look) -> usize {
    if look.effort == Effort::Complete { MAX_COMPLETE } else { Blocked::MAX_OBJECTS }
}

impl Polls {
    /// `request` is a poll, a select or an epoll.
    pub fn targets(&mut self, request: Request, look: &mut Look) -> Vec<Target> {
        let interests = match request {
            Request::Poll { address, count } => poll_interests(address, count as usize, look),
            Request::Select { count, sets } => select_interests(count as usize, sets, look),
            Request::Epoll(fd) => return self.epoll(fd, look).unwrap_or_else(|| vec![unread()]),
            _ => None,
        };
        let Some(interests) = interests.filter(|all| all.len() <= limit(look)) else { return vec![unread()] };
        if interests.len() <= FEW {
            return interests.into_iter().map(|interest| files::target(interest, look)).collect();
        }
        if self.descriptors.len() > MAX_REMEMBERED {
            self.descriptors.retain(|_, (time, _)| look.began - *time < REUSE);
        }
        interests.into_iter().map(|interest| self.remembered(interest, look)).collect()
    }

    fn remembered(&mut self, interest: Interest, look: &mut Look) -> Target {
        let key = (interest.fd, interest.is_for_room);
        if let Some((time, target)) = self.descriptors.get(&key)
            && look.effort == Effort::Quick
            && look.began - *time < REUSE
        {
            look.is_provisional = true;
            return target.clone();
        }
        let target = files::target(interest, look);
        self.descriptors.insert(key, (look.began, target.clone()));
        target
    }

    fn epoll(&mut self, fd: u32, look: &mut Look) -> Option<Vec<Target>> {
        match self.epolls.get(&fd) {
            Some((time, None)) if look.began - *time < LARGE_SET_PAUSE => return None,
            Some((time, targets)) if look.effort == Effort::Quick && look.began - *time < REUSE => {
                look.is_provisional = true;
                return targets.clone();
            }
            _ => {}
        }
        let limit = limit(look);
        let entries = look.costly(|dir| epoll_entries(fd, limit, dir))?;
        let mut describe = |(interest, inode): (Interest, Option<u64>)| {
            // An entry keeps the number that it was added under, which may have been closed or used again since.
            let file = look.dir.open_file(interest.fd).filter(|file| inode.is_none_or(|inode| inode == file.id.inode));
            file.map_or(Target::of_kind(ObjectKind::Unknown), |file| files::describe(file, interest, look))
        };
        let targets = (entries.len() <= limit).then(|| entries.into_iter().map(&mut describe).collect());
        if self.epolls.len() > MAX_REMEMBERED {
            self.epolls.clear();
        }
        self.epolls.insert(fd, (look.began, targets.clone()));
        targets
    }
}

/// One that waits for both data and room is short of room, or it would not be waiting.
fn interest(fd: u32, events: u32) -> Interest {
    Interest { fd, is_for_room: events & libc::POLLOUT as u32 != 0 }
}

fn poll_interests(address: u64, count: usize, look: &Look) -> Option<Vec<Interest>> {
    let len = (count <= limit(look)).then_some(count * size_of::<libc::pollfd>())?;
    let bytes = Some(look.memory(address, len)).filter(|bytes| bytes.len() == len)?;
    let parse = |&[a, b, c, d, low, high, ..]: &[u8; size_of::<libc::pollfd>()]| {
        let fd = u32::try_from(i32::from_ne_bytes([a, b, c, d])).ok()?;
        Some(interest(fd, u16::from_ne_bytes([low, high]).into()))
    };
    Some(bytes.as_chunks().0.iter().filter_map(parse).collect())
}

fn select_interests(count: usize, sets: [u64; 3], look: &Look) -> Option<Vec<Interest>> {
    let len = (count <= 16 * MAX_COMPLETE).then_some(count.div_ceil(64) * 8)?;
    let read = |address| {
        let bytes = if address == 0 || len == 0 { vec![0; len] } else { look.memory(address, len) };
        (bytes.len() == len).then_some(bytes)
    };
    let sets = [read(sets[0])?, read(sets[1])?, read(sets[2])?];
    let has = |set: &Vec<u8>, fd: usize| u64::from_ne_bytes(set.as_chunks().0[fd / 64]) >> (fd % 64) & 1 == 1;
    let waited_on = (0..count).filter(|&fd| sets.iter().any(|set| has(set, fd)));
    Some(waited_on.map(|fd| Interest { fd: fd as u32, is_for_room: has(&sets[1], fd) }).collect())
}

/// Each entry with its file's inode. There are more than `limit` if the set has more.
fn epoll_entries(fd: u32, limit: usize, dir: &Dir) -> Option<Vec<(Interest, Option<u64>)>> {
    let (file, mut text) = (File::open(dir.path(&format!("fdinfo/{fd}"))).ok()?, String::with_capacity(4096));
    file.take(((limit + 4) * EPOLL_LINE_BYTES) as u64).read_to_string(&mut text).ok()?;
    let mut entries = Vec::from_iter(text.lines().filter_map(parse_epoll_line));
    entries.sort_unstable_by_key(|(interest, _)| interest.fd);
    Some(entries)
}

fn parse_epoll_line(line: &str) -> Option<(Interest, Option<u64>)> {
    let field = |name| line.split_once(name)?.1.split_whitespace().next();
    let (fd, events) = (field("tfd:")?.parse().ok()?, u32::from_str_radix(field("events:")?, 16).ok()?);
    Some((interest(fd, events), field("ino:").and_then(|inode| u64::from_str_radix(inode, 16).ok())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_epoll_entry_has_its_direction_and_inode() {
        let line = "tfd:       12 events:       1c data:     7f000000000c  pos:0 ino:2af sdev:f";
        assert_eq!(parse_epoll_line(line), Some((Interest { fd: 12, is_for_room: true }, Some(0x2af))));
        assert_eq!(parse_epoll_line("ino:\t1057"), None);
    }
}
