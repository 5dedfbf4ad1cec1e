//! What the supervisor and the reader say to each other: a request, then its reply, both in JSON.
//!
//! A request comes with an open `/proc/PID/mem`. Under Yama only an ancestor or the tracer may open that, and the
//! reader is neither. Neither side keeps it, so no process costs a descriptor.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, RawFd};

use forkline_formats::model::ThreadStack;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use serde::{Deserialize, Serialize};

/// With no more than this many, a request is small enough to arrive in one piece.
pub const MAX_FORGOTTEN: usize = 100;
const MAX_REQUEST_BYTES: usize = 4096;

/// One program in one process. The numbers are never reused.
pub type ProgramKey = u64;

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub program: ProgramKey,
    pub pid: i32,
    /// The program that it was forked from, whose interpreter is probably at the same address.
    pub forked_from: Option<ProgramKey>,
    /// Look up the threads' names even if that is not due.
    pub wants_names: bool,
    /// Programs that have ended.
    pub forgotten: Vec<ProgramKey>,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Stacks {
        monotonic_ns: u64,
        stacks: Vec<ThreadStack>,
    },
    /// It has no Python so far, and may yet load libpython.
    NotPython,
    Unsupported(String),
    /// It has Python's code, and py-spy gave this error when it looked for an interpreter.
    NoInterpreter(String),
    /// py-spy gave this error when it read the stacks.
    Unreadable(String),
}

impl Request {
    pub fn send(&self, socket: BorrowedFd, memory: &File) -> io::Result<()> {
        let (bytes, fds) = (serde_json::to_vec(self)?, [memory.as_raw_fd()]);
        let rights = [ControlMessage::ScmRights(&fds)];
        sendmsg::<()>(socket.as_raw_fd(), &[IoSlice::new(&bytes)], &rights, MsgFlags::MSG_NOSIGNAL, None)?;
        Ok(())
    }

    /// `None` once the supervisor has hung up.
    pub fn receive(socket: BorrowedFd) -> io::Result<Option<(Self, File)>> {
        let (mut bytes, mut control) = ([0; MAX_REQUEST_BYTES], nix::cmsg_space!(RawFd));
        let mut buffers = [IoSliceMut::new(&mut bytes)];
        let message = recvmsg::<()>(socket.as_raw_fd(), &mut buffers, Some(&mut control), MsgFlags::empty())?;
        let Some(ControlMessageOwned::ScmRights(fds)) = message.cmsgs()?.next() else { return Ok(None) };
        // SAFETY: the kernel has just made this descriptor for us, and nothing else knows of it.
        let memory = unsafe { File::from_raw_fd(fds[0]) };
        let len = message.bytes;
        Ok(Some((serde_json::from_slice(&bytes[..len])?, memory)))
    }
}
