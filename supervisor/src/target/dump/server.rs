//! The supervisor's thread that takes dumps of its job. No other thread waits for it.

use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use forkline_tracer::Pid;
use nix::sys::socket::connect;
use nix::unistd::{geteuid, getpid};

use super::channel::{self, Channel};
use super::supervisor::{self, THREAD_NAME};
use super::tree::Processes;
use crate::logging::OrLog;
use crate::signals;
use crate::sys::thread::spawn;

/// A requester that stalls keeps the next one waiting for this long.
const REQUESTER_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REQUEST_BYTES: u64 = 1 << 20;

/// Call it with signals blocked. The thread lasts as long as the process.
pub fn start() {
    let requests = signals::dump::requests();
    let serve = move || {
        for ticket in requests {
            answer(ticket).or_log("answer a request for a dump");
        }
    };
    spawn(THREAD_NAME, serve).or_log("take requests for dumps");
}

fn answer(ticket: u32) -> Result<()> {
    let socket = channel::new_socket()?;
    connect(socket.as_raw_fd(), &channel::address(ticket)?)?;
    let channel = Channel::new(socket.into())?;
    let user = channel.peer()?.uid();
    ensure!(user == 0 || user == geteuid().as_raw(), "it came from user {user}");
    let asked: Vec<i32> = channel.receive(MAX_REQUEST_BYTES, Instant::now() + REQUESTER_TIMEOUT)?;
    let processes = Processes::list();
    let mut pids = Vec::from_iter(asked.into_iter().map(Pid::from_raw));
    pids.retain(|&pid| processes.supervisor_of(pid) == Some(getpid()));
    pids.sort_unstable();
    pids.dedup();
    let dump = supervisor::read_job(getpid(), &pids);
    channel.send(&dump, Instant::now() + REQUESTER_TIMEOUT)
}
