//! A connection that carries one JSON value each way, and on which neither side waits past a deadline.

use std::io::{ErrorKind, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Instant;

use anyhow::{Result, ensure};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockType, UnixAddr, UnixCredentials, sockopt};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// An abstract address is no file, and goes with its socket.
pub fn address(ticket: u32) -> nix::Result<UnixAddr> {
    UnixAddr::new_abstract(format!("forkline-dump-{ticket:08x}").as_bytes())
}

pub fn new_socket() -> nix::Result<OwnedFd> {
    socket::socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK, None)
}

pub fn wait_for(socket: impl AsFd, event: PollFlags, deadline: Instant) -> Result<()> {
    let left = PollTimeout::try_from(deadline.saturating_duration_since(Instant::now()))?;
    match poll(&mut [PollFd::new(socket.as_fd(), event)], left) {
        Err(Errno::EINTR) => {}
        ready => ensure!(ready? > 0, "it did not answer in time"),
    }
    Ok(())
}

pub struct Channel(UnixStream);

impl Channel {
    pub fn new(stream: UnixStream) -> Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self(stream))
    }

    pub fn peer(&self) -> nix::Result<UnixCredentials> {
        socket::getsockopt(&self.0, sockopt::PeerCredentials)
    }

    pub fn send(&self, value: &impl Serialize, deadline: Instant) -> Result<()> {
        let bytes = serde_json::to_vec(value)?;
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            match socket::send(self.0.as_raw_fd(), rest, MsgFlags::MSG_NOSIGNAL) {
                Err(Errno::EAGAIN) => wait_for(&self.0, PollFlags::POLLOUT, deadline)?,
                sent => rest = &rest[sent?..],
            }
        }
        Ok(self.0.shutdown(Shutdown::Write)?)
    }

    pub fn receive<T: DeserializeOwned>(&self, max_bytes: u64, deadline: Instant) -> Result<T> {
        let (mut bytes, mut reader) = (Vec::new(), (&self.0).take(max_bytes));
        while let Err(error) = reader.read_to_end(&mut bytes) {
            ensure!(error.kind() == ErrorKind::WouldBlock, error);
            wait_for(&self.0, PollFlags::POLLIN, deadline)?;
        }
        ensure!(!bytes.is_empty(), "it hung up");
        Ok(serde_json::from_slice(&bytes)?)
    }
}
