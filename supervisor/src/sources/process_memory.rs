//! Reads another process's memory and mappings while it runs.

use std::fs;
use std::io::{self, IoSliceMut};

use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;
use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};

/// The smallest size of a page.
pub const PAGE: u64 = 4096;
/// If this many threads have no memory, the whole process is taken to be exiting.
const MAX_TRIED_THREADS: usize = 4;

#[derive(Clone, Copy)]
pub struct Process {
    pub pid: Pid,
    /// The thread to read through. A leader that has exited has no memory, though its process lives on.
    pub tid: Pid,
}

impl Process {
    pub fn new(pid: Pid) -> Self {
        Self { pid, tid: pid }
    }

    pub fn dir(self) -> Dir {
        Dir::of(self.tid)
    }

    /// Copies the parts end to end, and returns the count of bytes before the first page that cannot be read.
    pub fn read_parts(self, parts: &[RemoteIoVec], into: &mut [u8]) -> Result<usize, Errno> {
        let mut read = |id| process_vm_readv(id, &mut [IoSliceMut::new(into)], parts);
        match read(self.tid) {
            Err(Errno::ESRCH) if self.tid != self.pid => read(self.pid),
            result => result,
        }
    }

    /// Stops short at the first page that cannot be read.
    pub fn read_up_to(self, address: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        let count = self.read_parts(&[RemoteIoVec { base: address as usize, len }], &mut bytes)?;
        bytes.truncate(count);
        Ok(bytes)
    }

    /// For when the thread has exited. Returns whether there is another to read through.
    pub fn switch_thread(&mut self) -> bool {
        let others = Dir::of(self.pid).threads().into_iter().filter(|&tid| tid != self.tid);
        let live = others.take(MAX_TRIED_THREADS).find(|&tid| Dir::of(tid).rss_bytes().is_some());
        self.tid = live.unwrap_or(self.tid);
        live.is_some()
    }

    /// A thread that has exited shows no mappings, so this may switch to another.
    pub fn read_maps(&mut self) -> io::Result<Vec<u8>> {
        // `Dir::read` would stop at the first short read, and the kernel gives this file in whole lines.
        let read = |process: Self| match fs::read(process.dir().path("maps")) {
            Ok(maps) if maps.is_empty() => Err(io::Error::from(Errno::ESRCH)),
            result => result,
        };
        match read(*self) {
            Err(_) if self.dir().rss_bytes().is_none() && self.switch_thread() => read(*self),
            result => result,
        }
    }
}
