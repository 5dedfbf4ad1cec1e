//! What passes over a launch's socket: one line of JSON each way, between processes of one user.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::recording::SessionRecording;

/// Longer than a launch waits for CUPTI.
pub(super) const REPLY_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_LINE_BYTES: u64 = 64 * 1024;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    Describe,
    Start(SessionRecording),
    Stop,
    Shutdown { signal: Option<i32> },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reply {
    Done {
        processes: usize,
        command: String,
        /// The file of a `profile`, which is its own and not its session's.
        recording: Option<String>,
    },
    Failed(String),
}

pub(super) fn check_peer(stream: &UnixStream) -> io::Result<()> {
    let peer = getsockopt(stream, PeerCredentials)?;
    if peer.uid() != nix::unistd::geteuid().as_raw() {
        return Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            format!("it belongs to another user (uid {})", peer.uid()),
        ));
    }
    Ok(())
}

pub(super) fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.set_write_timeout(Some(REPLY_TIMEOUT))?;
    stream.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

/// Returns `None` if the other end has closed.
pub(super) fn receive<T: DeserializeOwned>(stream: &UnixStream, timeout: Duration) -> io::Result<Option<T>> {
    let mut line = String::new();
    stream.set_read_timeout(Some(timeout.max(Duration::from_millis(1))))?;
    BufReader::new(stream.take(MAX_LINE_BYTES)).read_line(&mut line)?;
    (!line.is_empty()).then(|| Ok(serde_json::from_str(&line)?)).transpose()
}
