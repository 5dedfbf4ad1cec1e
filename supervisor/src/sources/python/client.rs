//! The supervisor's end of the reader process, which it starts when needed and replaces when it fails.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use forkline_formats::model::text;
use forkline_tracer::Pid;
use nix::time::ClockId;

use super::protocol::{MAX_FORGOTTEN, ProgramKey, Reply, Request};
use crate::logging::OrLog;

/// Enough to read a large interpreter's symbols from a slow disk.
const TIME_LIMIT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: u64 = 16 << 20;

pub struct Failure {
    /// What the reader did, as the end of a sentence.
    pub how: String,
    /// Nobody else is sampled while the reader hangs, so that is not risked twice.
    pub may_retry: bool,
}

#[derive(Default)]
pub struct Client {
    reader: Option<Reader>,
    forgotten: Vec<ProgramKey>,
}

impl Client {
    pub fn forget(&mut self, program: ProgramKey) {
        self.forgotten.push(program);
    }

    pub fn cpu_clock(&self) -> Option<ClockId> {
        nix::time::clock_getcpuclockid(Pid::from_raw(self.reader.as_ref()?.child.id() as i32)).ok()
    }

    pub fn ask(&mut self, mut request: Request, memory: &File) -> Result<Reply, Failure> {
        request.forgotten = self.forgotten.split_off(self.forgotten.len().saturating_sub(MAX_FORGOTTEN));
        let cannot_start = |error| Failure { how: format!("could not be started: {error}"), may_retry: true };
        let mut reader = self.reader.take().map_or_else(Reader::start, Ok).map_err(cannot_start)?;
        let reply = reader.exchange(&request, memory).map_err(|error| reader.diagnose(&error))?;
        self.reader = Some(reader);
        Ok(reply)
    }
}

struct Reader {
    child: Child,
    socket: BufReader<UnixStream>,
}

impl Reader {
    fn start() -> io::Result<Self> {
        let (ours, its) = UnixStream::pair()?;
        ours.set_read_timeout(Some(TIME_LIMIT))?;
        let mut command = Command::new("/proc/self/exe");
        // In a group of its own, it gets none of the job's signals.
        command.arg0("forkline").arg("python-reader").process_group(0);
        let child = command.stdin(OwnedFd::from(its)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { child, socket: BufReader::new(ours) })
    }

    fn exchange(&mut self, request: &Request, memory: &File) -> io::Result<Reply> {
        request.send(self.socket.get_ref().as_fd(), memory)?;
        let mut line = Vec::new();
        (&mut self.socket).take(MAX_REPLY_BYTES).read_until(b'\n', &mut line)?;
        if line.len() as u64 == MAX_REPLY_BYTES {
            return Err(ErrorKind::FileTooLarge.into());
        }
        Ok(serde_json::from_slice(&line)?)
    }

    fn stop(&mut self) -> Option<ExitStatus> {
        self.child.kill().and_then(|()| self.child.wait()).or_log("stop the Python reader")
    }

    fn diagnose(&mut self, error: &io::Error) -> Failure {
        let signal = self.stop().and_then(|status| status.signal());
        let (how, may_retry) = match (error.kind(), signal) {
            (ErrorKind::WouldBlock, _) => (format!("gave no answer for {} s", TIME_LIMIT.as_secs()), false),
            (ErrorKind::FileTooLarge, _) => (format!("found over {} of stacks", text::bytes(MAX_REPLY_BYTES)), false),
            (_, Some(signal)) => (format!("died of {}", text::signal_name(signal)), true),
            (_, None) => ("failed".to_owned(), true),
        };
        Failure { how, may_retry }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.stop();
    }
}
