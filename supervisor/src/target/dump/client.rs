//! Asks a supervisor for a dump of its job.

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;
use nix::errno::Errno;
use nix::poll::PollFlags;
use nix::sys::socket::{Backlog, bind, listen};

use super::channel::{self, Channel};
use super::supervisor;
use crate::signals;
use crate::sources::stacks::dump::model::Dump;

const CONNECT_TIME: Duration = Duration::from_secs(3);
const ANSWER_TIME: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: u64 = 1 << 30;

pub fn ask(supervisor: Pid, pids: &[Pid]) -> Result<Dump> {
    let (dir, own_network) = (Dir::of(supervisor), std::fs::read_link("/proc/self/ns/net").ok());
    ensure!(supervisor::answers_requests(supervisor), "it takes no such requests");
    ensure!(!matches!(dir.status()?.state(), Some('T')), "it is stopped");
    let network = std::fs::read_link(dir.path("ns/net")).ok();
    ensure!(network.is_none() || network == own_network, "it is in another network namespace");

    let (ticket, socket) = (fastrand::u32(..), channel::new_socket()?);
    bind(socket.as_raw_fd(), &channel::address(ticket)?)?;
    listen(&socket, Backlog::MAXCONN)?;
    let value = libc::sigval { sival_ptr: signals::dump::value_for(ticket) as _ };
    // SAFETY: the value is a number, which nobody uses as a pointer.
    Errno::result(unsafe { libc::sigqueue(supervisor.as_raw(), signals::release::signal(), value) })
        .context("cannot signal it")?;

    let channel = accept(&socket.into(), supervisor)?;
    let deadline = Instant::now() + ANSWER_TIME;
    channel.send(&Vec::from_iter(pids.iter().map(|pid| pid.as_raw())), deadline)?;
    channel.receive(MAX_ANSWER_BYTES, deadline)
}

/// Anyone may connect to an abstract socket.
fn accept(listener: &UnixListener, supervisor: Pid) -> Result<Channel> {
    let deadline = Instant::now() + CONNECT_TIME;
    loop {
        ensure!(Instant::now() < deadline, "it did not answer in time");
        channel::wait_for(listener, PollFlags::POLLIN, deadline)?;
        let Ok((stream, _)) = listener.accept() else { continue };
        let channel = Channel::new(stream)?;
        if channel.peer()?.pid() == supervisor.as_raw() {
            return Ok(channel);
        }
    }
}
