//! Waits for `flock` and `fcntl` locks.

use std::fs;
use std::time::Instant;

use forkline_formats::model::ObjectKind;
use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;
use itertools::Itertools;

use super::files::path_of;
use super::look::{Effort, Look};
use super::wait::{Holder, Reach, Resource, Target, Wait};

/// A line of `/proc/locks`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Lock {
    is_request: bool,
    /// Such a lock is its process's alone. The other kinds belong to whoever has the descriptor.
    is_posix: bool,
    /// `None` for a lock on an open file description.
    proc_id: Option<u64>,
    inode: u64,
}

pub fn wait(fd: u32, look: &mut Look) -> Wait {
    let Some(file) = look.dir.open_file(fd) else { return Wait::on(Target::of_kind(ObjectKind::FileLock)) };
    let blocker = read_blocker(file.id.inode, look);
    let holder = blocker.and_then(|lock| live_process(lock.proc_id?));
    let reach = match blocker {
        Some(lock) if !lock.is_posix => Reach::Holders(Resource::Lock(file.id)),
        _ => holder.map_or(Reach::Anyone, Reach::Process),
    };
    let target = Target::new(ObjectKind::FileLock, file.id.inode, reach).named(path_of(fd, &look.dir));
    Wait { holder: holder.map(Holder::Process), ..Wait::on(target) }
}

fn live_process(proc_id: u64) -> Option<Pid> {
    Dir::from_proc_id(proc_id).status().ok()?.pid()
}

/// To read the list, the kernel may sleep for some milliseconds.
fn read_blocker(inode: u64, look: &mut Look) -> Option<Lock> {
    if look.effort == Effort::Quick || !look.tools.budget.delay().is_zero() {
        look.is_provisional = true;
        return None;
    }
    let began = Instant::now();
    let locks = fs::read_to_string("/proc/locks");
    look.tools.budget.spend(began.elapsed());
    find_blocker(&locks.ok()?, look.dir.status().ok()?.number("Tgid")?, inode)
}

/// Each lock is followed by the requests that it blocks. A request does not name its thread, so there is no answer if
/// the process waits behind different locks.
fn find_blocker(locks: &str, waiter: u64, inode: u64) -> Option<Lock> {
    let (mut held, mut blockers) = (None, Vec::new());
    for lock in locks.lines().filter_map(parse) {
        if !lock.is_request {
            held = Some(lock);
        } else if lock.inode == inode && lock.proc_id.is_none_or(|id| id == waiter) {
            blockers.extend(held.filter(|held| held.inode == inode));
        }
    }
    blockers.into_iter().all_equal_value().ok()
}

fn parse(line: &str) -> Option<Lock> {
    let mut words = line.split_whitespace().skip(1).peekable();
    let is_request = words.next_if_eq(&"->").is_some();
    let (is_posix, proc_id) = (words.next()? == "POSIX", words.nth(2)?.parse().ok());
    Some(Lock { is_request, is_posix, proc_id, inode: words.next()?.rsplit(':').next()?.parse().ok()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_blocked_by_the_lock_above_it() {
        let locks = "1: POSIX  ADVISORY  WRITE 10 fe:00:77 0 9\n\
                     2: POSIX  ADVISORY  WRITE 11 fe:00:77 10 EOF\n\
                     2: -> POSIX  ADVISORY  WRITE 12 fe:00:77 10 EOF\n\
                     2:  -> POSIX  ADVISORY  WRITE 13 fe:00:77 10 EOF\n";
        assert_eq!(find_blocker(locks, 13, 77).unwrap().proc_id, Some(11));
        assert_eq!(find_blocker(locks, 10, 77), None);
    }

    #[test]
    fn a_process_that_waits_behind_two_holders_gets_neither() {
        let locks = "1: POSIX  ADVISORY  WRITE 10 fe:00:77 0 9\n\
                     1: -> POSIX  ADVISORY  WRITE 12 fe:00:77 0 9\n\
                     2: POSIX  ADVISORY  WRITE 11 fe:00:77 10 EOF\n\
                     2: -> POSIX  ADVISORY  WRITE 12 fe:00:77 10 EOF\n";
        assert_eq!(find_blocker(locks, 12, 77), None);
    }
}
