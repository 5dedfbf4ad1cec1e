//! Lists each process's pipes and sockets, soon after its program starts and then less and less often.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use forkline_formats::model::{Descriptor, ObjectKind};
use forkline_formats::{ProcessId, Time};
use forkline_tracer::Pid;
use forkline_tracer::proc::{self, FileType, OpenFile};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::sources::budget::Budget;
use crate::sources::process_memory::Process;
use crate::sources::waits::sockets::Sockets;

const MS: Time = 1_000_000;
/// Most programs that end sooner have only the descriptors that they started with.
pub const MIN_AGE: Time = 20 * MS;
const LONGEST_INTERVAL: Time = 2000 * MS;
/// Scans at the longest interval fall due at multiples of this, so that many share one wake-up.
const ALIGNMENT: Time = 250 * MS;
const MAX_EXAMINED: usize = 1024;
const MAX_NOTED: usize = 256;

/// A pipe or a socket, without what only a lookup of the socket could say.
pub fn describe_channel(file: &OpenFile) -> Descriptor {
    let kind = if file.file_type == FileType::Pipe { ObjectKind::Pipe } else { ObjectKind::Socket };
    Descriptor {
        kind,
        inode: file.id.inode,
        can_read: file.can_read,
        can_write: file.can_write,
        ..Descriptor::default()
    }
}

struct Scanned {
    pid: Pid,
    program_start: Time,
    due: Time,
    /// Before the last scan.
    cpu_time: Option<Duration>,
    /// The hash of what that found.
    found: Option<u64>,
}

#[derive(Default)]
pub struct DescriptorScans {
    processes: FxHashMap<ProcessId, Scanned>,
    queue: BTreeSet<(Time, ProcessId)>,
    sockets: Sockets,
}

impl DescriptorScans {
    pub fn start_program(&mut self, id: ProcessId, pid: Pid, time: Time) {
        self.remove(id);
        let due = time + MIN_AGE;
        self.processes.insert(id, Scanned { pid, program_start: time, due, cpu_time: None, found: None });
        self.queue.insert((due, id));
    }

    pub fn remove(&mut self, id: ProcessId) {
        if let Some(process) = self.processes.remove(&id) {
            self.queue.remove(&(process.due, id));
        }
    }

    pub fn next_due(&self) -> Option<Time> {
        self.queue.first().map(|&(due, _)| due)
    }

    /// Takes the process that is next due, and returns its descriptors if they have changed.
    pub fn scan_next(&mut self, now: Time) -> Option<(ProcessId, Vec<Descriptor>)> {
        let (_, id) = self.queue.pop_first()?;
        let process = self.processes.get_mut(&id)?;
        process.due = now + now.saturating_sub(process.program_start).clamp(MIN_AGE, LONGEST_INTERVAL);
        if process.due - now >= LONGEST_INTERVAL {
            process.due = process.due.next_multiple_of(ALIGNMENT);
        }
        self.queue.insert((process.due, id));
        let cpu_time = proc::cpu_time(process.pid);
        if std::mem::replace(&mut process.cpu_time, cpu_time) == cpu_time {
            return None;
        }
        let held = scan(process.pid, &mut self.sockets)?;
        // A socket gets its peer when another process accepts it.
        if held.iter().any(|it| it.kind == ObjectKind::Socket && it.peer == 0)
            && now < process.program_start + LONGEST_INTERVAL
        {
            process.cpu_time = None;
        }
        let found = Some(FxBuildHasher.hash_one(&held));
        (std::mem::replace(&mut process.found, found) != found).then_some((id, held))
    }
}

/// `None` if the process cannot be read, or is exiting.
fn scan(pid: Pid, sockets: &mut Sockets) -> Option<Vec<Descriptor>> {
    let mut process = Process::new(pid);
    if process.dir().rss_bytes().is_none() && !process.switch_thread() {
        return None;
    }
    let (dir, now, mut held) = (process.dir(), Instant::now(), Vec::new());
    let files = dir.descriptors().ok()?.take(MAX_EXAMINED).filter_map(|fd| Some((fd, dir.open_file(fd)?)));
    for (fd, file) in files.filter(|(_, file)| file.is_channel()).take(MAX_NOTED) {
        let mut descriptor = describe_channel(&file);
        if file.file_type == FileType::Socket {
            let socket = sockets.find(file.id.inode, &dir, fd, now, &mut Budget::unlimited()).unwrap_or_default();
            let kind = if socket.is_listener { ObjectKind::Listener } else { ObjectKind::Socket };
            descriptor = Descriptor { kind, peer: socket.peer, address: socket.address, ..descriptor };
        }
        if !held.contains(&descriptor) {
            held.push(descriptor);
        }
    }
    // An exit gives up memory before descriptors.
    dir.rss_bytes().map(|_| held)
}
