//! The forkline that was given `--remote`. It stands in for the worker, as the worker does for the job.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, anyhow};
use nix::sys::signal::{SigSet, Signal};

use super::blocking::Blocking;
use super::bootstrap;
use super::download::{Download, Summary};
use super::host::Host;
use super::protocol::{Message, Outbox, Stream};
use super::signals::Signals;
use super::ssh::{Connection, Ssh};
use super::streams::Streams;
use crate::logging::OrLog;
use crate::sys::thread::spawn;

/// After a fatal signal, each output has this long to take what has arrived for it.
const FLUSH_LIMIT: Duration = Duration::from_secs(1);
const FOREGROUND_POLL: Duration = Duration::from_millis(200);

pub struct Request {
    pub host: Host,
    /// The longest that the host may stay silent.
    pub timeout: Duration,
    /// The worker's command line, from its subcommand on.
    pub arguments: Vec<OsString>,
    pub stdin: Stdin,
    /// `None` for a command that records nothing.
    pub download: Option<Download>,
}

pub enum Stdin {
    Passed,
    /// It is left for whatever reads it next, such as a shell's loop over hosts.
    Unused,
}

/// Returns the worker's status.
pub fn run(request: Request) -> Result<ExitCode> {
    let signals = Signals::listen()?;
    let status = run_session(request, &signals);
    match (status, signals.fatal()) {
        (Err(_), Some(signal)) => Ok(ExitCode::from(128 + signal as u8)),
        (status, _) => status.map(ExitCode::from),
    }
}

fn run_session(Request { host, timeout, arguments, stdin, download }: Request, signals: &Signals) -> Result<u8> {
    let (mut ssh, mut connection) = Ssh::start(&host, timeout, signals)?;
    bootstrap::start_agent(&mut ssh, &mut connection, &host)?;
    let Connection { input, output } = connection;
    let outbox = Outbox::start(input.without_limit())?;
    let mut streams = Streams::new(outbox.clone());
    let sinks = Sinks::start(&mut streams, download, &host, &outbox)?;
    let stdin_stream = streams.outgoing(Stream::Stdin);
    let (to_agent, shared_signals) = (outbox.clone(), signals.clone());
    // A long command line waits for the connection, and only this thread's reads have a limit.
    spawn("stdin", move || {
        for word in arguments {
            to_agent.send(Message::Argument(word));
        }
        shared_signals.pass_to(to_agent.clone());
        to_agent.send(Message::Start);
        match stdin {
            Stdin::Passed => stdin_stream.send_all(OwnStdin::new()),
            Stdin::Unused => stdin_stream.send_all(io::empty()),
        }
    })?;

    let status = relay(output, streams, signals);
    signals.stop_passing();
    if status.is_ok() {
        outbox.send(Message::Bye);
    }
    if status.as_ref().err().is_none_or(|error| error.kind() == io::ErrorKind::UnexpectedEof) {
        ssh.wait();
    }
    drop(ssh);
    sinks.finish(signals)?;
    status.map_err(|error| {
        anyhow!(
            "lost the connection to {host}: {error}. What forkline started there gets SIGHUP once that host notices"
        )
    })
}

/// Delivers messages until the worker has ended, and so have its streams. Returns its status.
fn relay(mut from_agent: impl Read, mut streams: Streams, signals: &Signals) -> io::Result<u8> {
    let mut status = None;
    loop {
        match Message::read_from(&mut from_agent)? {
            None => return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "ssh has ended")),
            Some(Message::Exit(code)) => {
                status = Some(code);
                signals.stop_passing();
            }
            Some(message) => streams.deliver(message)?,
        }
        if let Some(status) = status.filter(|_| !streams.has_incoming()) {
            return Ok(status);
        }
    }
}

/// The threads that write what comes from the worker.
struct Sinks {
    stdout: Receiver<io::Result<()>>,
    stderr: Receiver<io::Result<()>>,
    recording: Receiver<Result<Option<Summary>>>,
}

impl Sinks {
    fn start(streams: &mut Streams, download: Option<Download>, host: &Host, outbox: &Outbox) -> Result<Self> {
        let [stdout, stderr, recording] =
            [Stream::Stdout, Stream::Stderr, Stream::Recording].map(|stream| streams.incoming(stream));
        let stdout = in_background("stdout", move || {
            let copied = stdout.copy_to(Blocking(io::stdout()));
            // Whoever reads it must see it close when the job closes it.
            close(nix::unistd::dup2_stdout);
            copied
        })?;
        let stderr = in_background("stderr", move || stderr.copy_to(Blocking(io::stderr())))?;
        let (pieces, to_download) = io::pipe()?;
        let (host, outbox) = (host.clone(), outbox.clone());
        spawn("recording", move || recording.copy_to(to_download).or_log("pass the recording on"))?;
        let recording = in_background("download", move || {
            let outcome = download.map_or(Ok(None), |download| download.run(pieces, &host, &outbox));
            outcome.inspect_err(|_| outbox.send(Message::Bye))
        })?;
        Ok(Self { stdout, stderr, recording })
    }

    /// Waits until all is written, and prints the closing lines.
    fn finish(self, signals: &Signals) -> Result<()> {
        let summary = wait_for(&self.recording, signals).transpose();
        let stdout = wait_for(&self.stdout, signals).transpose();
        wait_for(&self.stderr, signals).transpose().or_log("write to stderr");
        if let Some(summary) = summary?.flatten() {
            summary();
        }
        stdout.map(drop).map_err(|error| anyhow!("cannot write to stdout: {error}"))
    }
}

fn in_background<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> Result<Receiver<T>> {
    let (sender, result) = mpsc::channel();
    spawn(name, move || sender.send(work()).is_ok())?;
    Ok(result)
}

/// A pager may take as long as it likes, so only a fatal signal ends this wait.
fn wait_for<T>(result: &Receiver<T>, signals: &Signals) -> Option<T> {
    loop {
        match result.recv_timeout(FLUSH_LIMIT) {
            Err(RecvTimeoutError::Timeout) if signals.fatal().is_none() => {}
            other => return other.ok(),
        }
    }
}

/// Puts /dev/null in the place of a standard descriptor.
fn close(replace: fn(File) -> nix::Result<()>) {
    let null = File::options().read(true).write(true).open("/dev/null");
    null.and_then(|null| Ok(replace(null)?)).or_log("close a standard descriptor");
}

/// It is read whether or not the job wants it, so a read in the background waits for `fg`, and does not stop forkline.
struct OwnStdin;

impl OwnStdin {
    /// It belongs to the calling thread.
    fn new() -> Self {
        SigSet::from(Signal::SIGTTIN).thread_block().or_log("block SIGTTIN");
        Self
    }
}

impl Read for OwnStdin {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match Blocking(io::stdin()).read(buffer) {
                Err(error) if error.raw_os_error() == Some(libc::EIO) && io::stdin().is_terminal() => {
                    std::thread::sleep(FOREGROUND_POLL)
                }
                other => return other,
            }
        }
    }
}

impl Drop for OwnStdin {
    fn drop(&mut self) {
        close(nix::unistd::dup2_stdin);
    }
}
