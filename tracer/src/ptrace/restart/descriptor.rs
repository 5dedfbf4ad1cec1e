//! What a tracee's descriptors are, and how they are set up.
//!
//! The tracer queries a copy of the descriptor. Where the kernel or a container refuses a copy, the thread is made to
//! run the query itself.

use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::time::Duration;

use libc::*;
use nix::unistd::Pid;

use crate::arch::{Registers, Syscall};
use crate::proc::{Dir, Status, pidfd};
use crate::ptrace::trampoline::Frame;

/// Room for the kernel's `termios`, which is the longest result of a query.
pub(super) const RESULT_BYTES: usize = 40;
/// Offsets in the kernel's `termios`.
const LOCAL_FLAGS_AT: usize = 12;
const CONTROL_CHARACTERS_AT: usize = 17;
/// /dev/ptmx
const PTY_MASTER: u64 = makedev(5, 2);
/// /dev/zero, /dev/full, /dev/random and /dev/urandom
const MEMORY_DEVICES: [u64; 4] = [makedev(1, 5), makedev(1, 7), makedev(1, 8), makedev(1, 9)];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileType {
    Pipe,
    Socket,
    /// One of the [`MEMORY_DEVICES`], which check for signals in mid-transfer.
    MemoryDevice,
    /// Any other character device.
    Device,
    Other,
}

impl FileType {
    pub fn of(tid: Pid, fd: u64) -> Self {
        let Ok(file) = open_path(tid, fd) else { return Self::Other };
        match file.file_type() {
            kind if kind.is_fifo() => Self::Pipe,
            kind if kind.is_socket() => Self::Socket,
            kind if !kind.is_char_device() => Self::Other,
            _ if MEMORY_DEVICES.contains(&file.rdev()) => Self::MemoryDevice,
            _ => Self::Device,
        }
    }
}

fn open_path(tid: Pid, fd: u64) -> std::io::Result<std::fs::Metadata> {
    Dir::of(tid).open(&format!("fd/{}", fd as u32), O_PATH)?.metadata()
}

pub(super) fn is_nonblocking(tid: Pid, fd: u64) -> bool {
    Dir::of(tid).descriptor_flags(fd as u32).is_some_and(|flags| flags & O_NONBLOCK != 0)
}

/// A `getsockopt` or a `TCGETS` on a descriptor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Query {
    SocketOption(u64, c_int),
    Terminal(u64),
}

impl Query {
    /// The system call that runs the query, and the address of its result.
    pub fn call(self, frame: &mut Frame) -> (Syscall, u64) {
        let answer = frame.put(&[0; RESULT_BYTES]);
        let call = match self {
            Self::SocketOption(fd, name) => {
                let len = frame.put_words(&[RESULT_BYTES as u64]);
                Syscall::new(SYS_getsockopt, &[fd, SOL_SOCKET as u64, name as u64, answer, len])
            }
            Self::Terminal(fd) => Syscall::new(SYS_ioctl, &[fd, TCGETS as _, answer]),
        };
        (call, answer)
    }

    /// `None` if we get no copy of the descriptor, and `Some(None)` if the query fails.
    fn run_on_copy(self, process: Pid) -> Option<Option<Vec<u8>>> {
        let (Self::SocketOption(fd, _) | Self::Terminal(fd)) = self;
        let copy = pidfd::copy_descriptor(process, fd)?;
        let (mut answer, mut len) = (vec![0u8; RESULT_BYTES], RESULT_BYTES as socklen_t);
        // SAFETY: `answer` has `len` bytes, which is also enough for the kernel's `termios`.
        let result = unsafe {
            match self {
                Self::SocketOption(_, name) => {
                    getsockopt(copy.as_raw_fd(), SOL_SOCKET, name, answer.as_mut_ptr().cast(), &mut len)
                }
                Self::Terminal(_) => ioctl(copy.as_raw_fd(), TCGETS, answer.as_mut_ptr()),
            }
        };
        Some((result == 0).then_some(answer))
    }
}

pub(super) struct Terminal {
    pub is_canonical: bool,
    /// `VMIN` and `VTIME`
    pub minimum: u64,
    pub time: Duration,
}

/// What is known of one call's descriptors. A method fails with the query that the thread itself must run first.
pub(super) struct Descriptors {
    process: Option<Pid>,
    /// The result is `None` if the query failed.
    known: Vec<(Query, Option<Vec<u8>>)>,
}

impl Descriptors {
    /// `status` is that of the thread.
    pub fn new(status: &Status) -> Self {
        Self { process: status.process(), known: Vec::new() }
    }

    pub fn record(&mut self, query: Query, answer: Option<Vec<u8>>) {
        self.known.push((query, answer.filter(|answer| answer.len() == RESULT_BYTES)));
    }

    fn get(&mut self, query: Query) -> Result<Option<Vec<u8>>, Query> {
        if let Some((_, answer)) = self.known.iter().find(|(known, _)| *known == query) {
            return Ok(answer.clone());
        }
        let answer = self.process.and_then(|process| query.run_on_copy(process)).ok_or(query)?;
        self.record(query, answer.clone());
        Ok(answer)
    }

    pub fn socket_option(&mut self, fd: u64, name: c_int) -> Result<Option<c_int>, Query> {
        Ok(self
            .get(Query::SocketOption(fd, name))?
            .and_then(|answer| Some(c_int::from_ne_bytes(*answer.first_chunk()?))))
    }

    /// True if the domain is unknown.
    pub fn is_unix_socket(&mut self, fd: u64) -> Result<bool, Query> {
        Ok(self.socket_option(fd, SO_DOMAIN)?.is_none_or(|domain| domain == AF_UNIX))
    }

    pub fn socket_timeout(&mut self, original: &Registers, fd: u64, name: c_int) -> Result<Option<Duration>, Query> {
        let Some(answer) = self.get(Query::SocketOption(fd, name))? else { return Ok(None) };
        // The `timeval` has the word size of whoever asked. A 32-bit thread's fills only the first 8 bytes.
        let word = |index: usize, bytes: usize| original.decode_words(&answer[index * bytes..])[0];
        let bytes = if original.word_bytes() == 4 && answer[8..] == [0; RESULT_BYTES - 8] { 4 } else { 8 };
        let timeout = Duration::from_secs(word(0, bytes)).saturating_add(Duration::from_micros(word(1, bytes)));
        Ok(Some(timeout).filter(|timeout| !timeout.is_zero()))
    }

    pub fn terminal(&mut self, fd: u64) -> Result<Option<Terminal>, Query> {
        // A pty master reports its slave's settings, but a read of the master returns as soon as bytes come.
        let is_master = self.process.is_some_and(|pid| open_path(pid, fd).is_ok_and(|file| file.rdev() == PTY_MASTER));
        Ok(self.get(Query::Terminal(fd))?.map(|termios| Terminal {
            is_canonical: is_master || u32::from(termios[LOCAL_FLAGS_AT]) & ICANON != 0,
            minimum: termios[CONTROL_CHARACTERS_AT + VMIN].into(),
            time: Duration::from_millis(100) * termios[CONTROL_CHARACTERS_AT + VTIME].into(),
        }))
    }
}
