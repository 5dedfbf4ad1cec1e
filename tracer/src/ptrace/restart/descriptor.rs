//! What a tracee's descriptors are, and how they are set up.
//!
//! The tracer asks a copy of the descriptor. Where the kernel or a container refuses it one, the thread is made to ask.

use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::time::Duration;

use libc::*;

use crate::Pid;
use crate::arch::Registers;
use crate::proc::{self, Dir, Status};
use crate::trampoline::{Call, Frame};

/// Room for the kernel's `termios`, which is the longest.
pub(super) const ANSWER_BYTES: usize = 40;
/// Offsets in that.
const LOCAL_FLAGS_AT: usize = 12;
const CONTROL_CHARACTERS_AT: usize = 17;
const PTY_MASTER: u64 = makedev(5, 2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileType {
    Pipe,
    Socket,
    /// /dev/zero, /dev/full, /dev/random or /dev/urandom, which look for signals as they go.
    Generator,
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
            _ if major(file.rdev()) == 1 && [5, 7, 8, 9].contains(&minor(file.rdev())) => Self::Generator,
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Question {
    SocketOption(u64, c_int),
    Terminal(u64),
}

impl Question {
    /// The call that asks it, and the address of its answer.
    pub fn call(self, frame: &mut Frame) -> (Call, u64) {
        let answer = frame.put(&[0; ANSWER_BYTES]);
        let call = match self {
            Self::SocketOption(fd, name) => {
                let len = frame.put_words(&[ANSWER_BYTES as u64]);
                Call::new(SYS_getsockopt, &[fd, SOL_SOCKET as u64, name as u64, answer, len])
            }
            Self::Terminal(fd) => Call::new(SYS_ioctl, &[fd, TCGETS as _, answer]),
        };
        (call, answer)
    }

    /// `None` if we get no copy of the descriptor.
    fn ask_a_copy(self, process: Pid) -> Option<Option<Vec<u8>>> {
        let (Self::SocketOption(fd, _) | Self::Terminal(fd)) = self;
        let copy = proc::borrow_descriptor(process, fd)?;
        let (mut answer, mut len) = (vec![0u8; ANSWER_BYTES], ANSWER_BYTES as socklen_t);
        // SAFETY: the kernel writes within `answer`.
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

/// What is known of one call's descriptors. Each method fails with a question that only the thread can ask.
pub(super) struct Answers {
    process: Option<Pid>,
    /// `None` if the question has no answer.
    known: Vec<(Question, Option<Vec<u8>>)>,
}

impl Answers {
    /// `status` is that of the thread.
    pub fn new(status: &Status) -> Self {
        Self { process: status.process(), known: Vec::new() }
    }

    pub fn note(&mut self, question: Question, answer: Option<Vec<u8>>) {
        self.known.push((question, answer.filter(|answer| answer.len() == ANSWER_BYTES)));
    }

    fn get(&mut self, question: Question) -> Result<Option<Vec<u8>>, Question> {
        if let Some((_, answer)) = self.known.iter().find(|(known, _)| *known == question) {
            return Ok(answer.clone());
        }
        let answer = self.process.and_then(|process| question.ask_a_copy(process)).ok_or(question)?;
        self.note(question, answer.clone());
        Ok(answer)
    }

    pub fn socket_option(&mut self, fd: u64, name: c_int) -> Result<Option<c_int>, Question> {
        Ok(self
            .get(Question::SocketOption(fd, name))?
            .and_then(|answer| Some(c_int::from_ne_bytes(*answer.first_chunk()?))))
    }

    /// True if there is no telling.
    pub fn is_unix_socket(&mut self, fd: u64) -> Result<bool, Question> {
        Ok(self.socket_option(fd, SO_DOMAIN)?.is_none_or(|domain| domain == AF_UNIX))
    }

    pub fn socket_timeout(&mut self, own: &Registers, fd: u64, name: c_int) -> Result<Option<Duration>, Question> {
        let Some(answer) = self.get(Question::SocketOption(fd, name))? else { return Ok(None) };
        // The `timeval` has the word size of whoever asked. A 32-bit thread's fills only the first 8 bytes.
        let word = |index: usize, bytes: usize| own.decode_words(&answer[index * bytes..])[0];
        let bytes = if own.word_bytes() == 4 && answer[8..] == [0; ANSWER_BYTES - 8] { 4 } else { 8 };
        let timeout = Duration::from_secs(word(0, bytes)).saturating_add(Duration::from_micros(word(1, bytes)));
        Ok(Some(timeout).filter(|timeout| !timeout.is_zero()))
    }

    pub fn terminal(&mut self, fd: u64) -> Result<Option<Terminal>, Question> {
        // A master answers for its slave, and is itself read as bytes come.
        let is_master = self.process.is_some_and(|pid| open_path(pid, fd).is_ok_and(|file| file.rdev() == PTY_MASTER));
        Ok(self.get(Question::Terminal(fd))?.map(|termios| Terminal {
            is_canonical: is_master || u32::from(termios[LOCAL_FLAGS_AT]) & ICANON != 0,
            minimum: termios[CONTROL_CHARACTERS_AT + VMIN].into(),
            time: Duration::from_millis(100) * termios[CONTROL_CHARACTERS_AT + VTIME].into(),
        }))
    }
}
