//! A command's end of the launches' sockets.

use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::sys::socket::{AddressFamily, SockFlag, SockType, UnixAddr, connect, socket};

use super::folder::Folder;
use super::protocol::{self, REPLY_TIMEOUT, Reply, Request};
use super::server::SOCKET_SUFFIX;
use crate::failure::say;
use crate::output::draft::remove_if_present;

/// A wait for a reply that has lasted this long is announced.
const NOTICE: Duration = Duration::from_secs(3);
/// A list is no reason to wait long.
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Launch {
    /// The pid of the launch's forkline.
    pub pid: i32,
    pub reply: Reply,
}

impl Launch {
    /// Its recording, if it is a `profile`.
    pub fn own_recording(&self) -> Option<String> {
        if let Reply::Done { recording, .. } = &self.reply { recording.clone() } else { None }
    }
}

/// Launches that have ended are left out, and their sockets removed. All are asked at once.
pub fn ask_all(folder: &Folder, request: &Request) -> Vec<Launch> {
    let mut names: Vec<_> = folder.files().into_iter().filter(|name| name.ends_with(SOCKET_SUFFIX)).collect();
    names.sort_by_key(|name| pid_in(name));
    let asked: Vec<_> = names.iter().map(|name| (name, ask(folder, name, request))).collect();
    let timeout = if matches!(request, Request::Describe) { DESCRIBE_TIMEOUT } else { REPLY_TIMEOUT };
    let began = Instant::now();
    let mut launches = Vec::new();
    for (name, stream) in asked {
        let pid = pid_in(name);
        let reply = match stream.and_then(|stream| await_reply(&stream, pid, began, timeout)) {
            Ok(Some(reply)) => reply,
            Ok(None) => continue,
            // The launch was killed, and has left its socket behind.
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
                remove_if_present(&folder.path(name));
                continue;
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe) =>
            {
                continue;
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => Reply::Failed(format!(
                "it did not answer in {} s; it may be stopped, as by Ctrl-Z, or its disk may have stalled",
                timeout.as_secs()
            )),
            Err(error) => Reply::Failed(error.to_string()),
        };
        launches.push(Launch { pid, reply });
    }
    launches
}

fn pid_in(name: &str) -> i32 {
    name.split('-').next().and_then(|digits| digits.parse().ok()).unwrap_or(0)
}

fn ask(folder: &Folder, name: &str, request: &Request) -> io::Result<UnixStream> {
    let stream = UnixStream::from(socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?);
    // This also limits the wait for a place in its queue.
    stream.set_write_timeout(Some(DESCRIBE_TIMEOUT))?;
    connect(stream.as_raw_fd(), &UnixAddr::new(&folder.short_path(name))?)?;
    protocol::check_peer(&stream)?;
    protocol::send(&stream, request).map(|()| stream)
}

fn await_reply(stream: &UnixStream, pid: i32, began: Instant, timeout: Duration) -> io::Result<Option<Reply>> {
    let within = |limit: Duration| protocol::receive(stream, limit.saturating_sub(began.elapsed()));
    match within(NOTICE.min(timeout)) {
        Err(error) if error.kind() == ErrorKind::WouldBlock && began.elapsed() < timeout => {
            say(format_args!("waiting for the launch with pid {pid}, for up to {} s", timeout.as_secs()));
            within(timeout)
        }
        outcome => outcome,
    }
}
