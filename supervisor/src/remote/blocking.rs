//! Blocking reads and writes, whatever the mode of the descriptor.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// Waits for a descriptor even if that is non-blocking, as another process that shares it may have left it.
pub struct Blocking<T>(pub T);

impl<T: AsFd> Blocking<T> {
    fn retry(&self, events: PollFlags, mut call: impl FnMut(&T) -> nix::Result<usize>) -> io::Result<usize> {
        loop {
            match call(&self.0) {
                Err(nix::Error::EAGAIN) => wait_for_any(&mut [PollFd::new(self.0.as_fd(), events)])?,
                Err(nix::Error::EINTR) => {}
                other => return Ok(other?),
            }
        }
    }
}

pub fn wait_for_any(descriptors: &mut [PollFd]) -> io::Result<()> {
    loop {
        match poll(descriptors, PollTimeout::NONE) {
            Err(nix::Error::EINTR) => {}
            other => return Ok(other.map(drop)?),
        }
    }
}

impl<T: AsFd> Read for Blocking<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.retry(PollFlags::POLLIN, |fd| nix::unistd::read(fd, buffer))
    }
}

impl<T: AsFd> Write for Blocking<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry(PollFlags::POLLOUT, |fd| nix::unistd::write(fd, bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
