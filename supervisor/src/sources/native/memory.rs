//! Reads a process's memory while it runs.

use std::io::{self, IoSliceMut};

use forkline_tracer::Pid;
use forkline_tracer::machine_code::Code;
use forkline_tracer::proc::Dir;
use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};

const CODE_BLOCK_BYTES: usize = 2 << 10;
const STACK_BLOCK_BYTES: usize = 16 << 10;
/// A block serves a read if it has this much from there on, which covers any instruction and the restart trampoline.
const LOOKAHEAD_BYTES: usize = 128;
const MAX_BLOCKS: usize = 16;

#[derive(Clone, Copy)]
pub struct Process {
    pub pid: Pid,
    /// The thread to read through. A leader that has exited has no memory, though its process lives on.
    pub tid: Pid,
}

impl Process {
    pub fn dir(self) -> Dir {
        Dir::of(self.tid)
    }

    /// Stops short at the first page that cannot be read.
    pub fn read_up_to(self, address: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        let remote = [RemoteIoVec { base: address as usize, len }];
        let mut read = |id| process_vm_readv(id, &mut [IoSliceMut::new(&mut bytes)], &remote);
        let count = match read(self.tid) {
            Err(Errno::ESRCH) if self.tid != self.pid => read(self.pid),
            result => result,
        }?;
        bytes.truncate(count);
        Ok(bytes)
    }
}

/// The blocks of memory that one unwind has read.
pub struct LiveMemory {
    /// `None` once the program is gone.
    process: Option<Process>,
    block_bytes: usize,
    blocks: Vec<(u64, Vec<u8>)>,
    has_failed: bool,
}

impl LiveMemory {
    pub fn for_code(process: Option<Process>) -> Self {
        Self { process, block_bytes: CODE_BLOCK_BYTES, blocks: Vec::new(), has_failed: false }
    }

    pub fn word(&mut self, address: u64) -> Option<u64> {
        first_word(self.at(address))
    }

    /// Returns `None` if a read failed in `analyse`, whose result may then say nothing about the code.
    pub fn if_readable<T>(&mut self, analyse: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.has_failed = false;
        let result = analyse(self);
        (!self.has_failed).then_some(result)
    }

    fn read_block(&mut self, address: u64) -> Option<usize> {
        let start = address - address % (CODE_BLOCK_BYTES / 2) as u64;
        let bytes = match self.process.map(|process| process.read_up_to(start, self.block_bytes)) {
            Some(Ok(bytes)) => bytes,
            Some(Err(error)) if error.raw_os_error() == Some(libc::EFAULT) => return None,
            _ => {
                self.has_failed = true;
                return None;
            }
        };
        if self.blocks.len() == MAX_BLOCKS {
            self.blocks.remove(0);
        }
        self.blocks.push((start, bytes));
        Some(self.blocks.len() - 1)
    }
}

impl Code for LiveMemory {
    fn at(&mut self, address: u64) -> &[u8] {
        let usable = (self.block_bytes - LOOKAHEAD_BYTES) as u64;
        let known = self.blocks.iter().rposition(|(start, _)| address.wrapping_sub(*start) < usable);
        let Some(index) = known.or_else(|| self.read_block(address)) else { return &[] };
        let (start, bytes) = &self.blocks[index];
        bytes.get(address.wrapping_sub(*start) as usize..).unwrap_or_default()
    }
}

/// A thread's stack: a copy of its inner end, and live memory for the rest.
pub struct StackMemory<'a> {
    start: u64,
    copy: &'a [u8],
    pub live: LiveMemory,
    /// Whether a word above the copy has been asked for.
    pub is_outgrown: bool,
}

impl<'a> StackMemory<'a> {
    pub fn new(process: Option<Process>, start: u64, copy: &'a [u8]) -> Self {
        let live = LiveMemory { block_bytes: STACK_BLOCK_BYTES, ..LiveMemory::for_code(process) };
        Self { start, copy, live, is_outgrown: false }
    }

    pub fn word(&mut self, address: u64) -> Option<u64> {
        self.copied_word(address).or_else(|| {
            self.is_outgrown |= !self.copy.is_empty() && address > self.start;
            self.live.word(address)
        })
    }

    /// Whether the word may have changed since the sample was taken.
    pub fn is_past_copy(&self, address: u64) -> bool {
        !self.copy.is_empty() && self.copied_word(address).is_none()
    }

    fn copied_word(&self, address: u64) -> Option<u64> {
        first_word(self.copy.get(usize::try_from(address.checked_sub(self.start)?).ok()?..)?)
    }
}

fn first_word(bytes: &[u8]) -> Option<u64> {
    bytes.first_chunk().copied().map(u64::from_ne_bytes)
}
