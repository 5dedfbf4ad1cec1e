//! The user's own `ssh`, with a shell at its other end, and a limit on each wait for it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use forkline_formats::model::text;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::termios::{LocalFlags, SetArg, Termios, tcgetattr, tcsetattr};

use super::blocking::Blocking;
use super::host::Host;
use super::signals::{PASSED_ON, Signals};
use crate::failure::say;
use crate::logging::OrLog;
use crate::sys::thread::spawn;

/// There is no terminal there, which would change bytes and mix stdout with stderr. A master connection that is open
/// is used, but this ssh must not become one: forkline ends it, and the user's other sessions would end with it.
const OPTIONS: [&str; 5] = ["-T", "-o", "RemoteCommand=none", "-o", "ControlMaster=no"];
/// Every login shell reads this alike. The rest is said to `sh` on its stdin, so nothing needs quoting.
const REMOTE_COMMAND: &str = "exec /bin/sh";
const TICK_MS: u8 = 100;
/// A wait that has lasted this long is announced.
const NOTICE: Duration = Duration::from_secs(10);
/// How long ssh has to end by itself, once the session is over.
const EXIT_LIMIT: Duration = Duration::from_secs(2);
const EXIT_POLL: Duration = Duration::from_millis(2);
const MAX_LINE_BYTES: u64 = 4096;

/// Dropping it ends ssh.
pub struct Ssh {
    child: Child,
    /// Closes when all of ssh's stderr has been printed.
    has_said_all: Receiver<()>,
    /// The terminal and its modes, until the login is over.
    terminal: Option<(File, Termios)>,
}

/// The shell's stdin and stdout.
pub struct Connection {
    pub input: Pipe,
    pub output: BufReader<Pipe>,
}

impl Ssh {
    /// Call it on the main thread, with which ssh dies.
    pub fn start(host: &Host, timeout: Duration, signals: &Signals) -> Result<(Self, Connection)> {
        let terminal = File::open("/dev/tty").ok().and_then(|file| tcgetattr(&file).ok().map(|modes| (file, modes)));
        let mut command = Command::new("ssh");
        command.args(OPTIONS).args(["--", host.destination(), REMOTE_COMMAND]);
        // ssh would make a stderr that it shared with us non-blocking.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // SAFETY: the closure makes only async-signal-safe calls, and does not allocate.
        unsafe { command.pre_exec(|| Ok(shield_from_signals()?)) };
        let mut child = command.spawn().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => anyhow!("--remote needs ssh, which is not on PATH; install OpenSSH's client"),
            _ => anyhow!("cannot run ssh: {error}"),
        })?;
        let (Some(input), Some(output), Some(errors)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are piped")
        };
        let (done, has_said_all) = mpsc::channel();
        let ssh = Self { child, has_said_all, terminal };
        spawn("ssh", move || {
            print_lines(errors);
            drop(done);
        })?;
        let pipe = |fd| Pipe::new(fd, host.clone(), timeout, signals.clone());
        Ok((ssh, Connection { input: pipe(input.into())?, output: BufReader::new(pipe(output.into())?) }))
    }

    pub fn note_logged_in(&mut self) {
        self.terminal = None;
    }

    /// Waits a moment for ssh to end, and for the rest of its stderr. `None` if it runs on.
    pub fn wait(&mut self) -> Option<ExitStatus> {
        let deadline = Instant::now() + EXIT_LIMIT;
        while matches!(self.child.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(EXIT_POLL);
        }
        let status = self.child.try_wait().or_log("wait for ssh")??;
        // A ProxyCommand may hold the pipe for longer.
        let _ = self.has_said_all.recv_timeout(EXIT_LIMIT);
        Some(status)
    }
}

impl Drop for Ssh {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).or_log("end ssh");
        // An ssh that is killed at its password prompt leaves the echo off.
        let echoes = |modes: &Termios| modes.local_flags.contains(LocalFlags::ECHO);
        if let Some((terminal, before)) = &self.terminal
            && echoes(before)
            && tcgetattr(terminal).is_ok_and(|now| !echoes(&now))
        {
            tcsetattr(terminal, SetArg::TCSAFLUSH, before).or_log("restore the terminal");
        }
    }
}

/// ssh stays in our process group, to ask for a password on the terminal, so it gets the Ctrl-C that is for the job.
/// Ignoring the signals covers its helpers, which may clear their mask. Blocking them covers the client of a master
/// connection, which installs handlers regardless. SIGHUP is how ssh ends its ProxyCommand, so that is left alone.
fn shield_from_signals() -> nix::Result<()> {
    let mut shielded = SigSet::empty();
    for passed_on in PASSED_ON.into_iter().filter(|&it| it != Signal::SIGHUP) {
        // SAFETY: it installs no handler.
        unsafe { signal(passed_on, SigHandler::SigIgn) }?;
        shielded.add(passed_on);
    }
    shielded.thread_block()?;
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)
}

/// ssh's own messages, the server's banner, and what the login scripts print on stderr.
fn print_lines(errors: ChildStderr) {
    let mut errors = BufReader::new(errors);
    while let Some(line) = read_line(&mut errors).or_log("read ssh's stderr").flatten() {
        let line = format!("{}\n", text::printable(&line.replace('\t', " ")));
        Blocking(io::stderr()).write_all(line.as_bytes()).or_log("print ssh's stderr");
    }
}

/// A long line comes in parts. `None` at the end.
pub fn read_line(input: impl BufRead) -> io::Result<Option<String>> {
    let mut line = Vec::new();
    let length = input.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
    Ok((length > 0).then(|| String::from_utf8_lossy(line.trim_ascii_end()).into_owned()))
}

/// One direction of the connection. A read or a write fails when the time is up, or at a fatal signal.
pub struct Pipe {
    fd: Blocking<OwnedFd>,
    host: Host,
    pub timeout: Duration,
    signals: Signals,
}

impl Pipe {
    fn new(fd: OwnedFd, host: Host, timeout: Duration, signals: Signals) -> nix::Result<Self> {
        fcntl(&fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Self { fd: Blocking(fd), host, timeout, signals })
    }

    /// For when the other direction has the limit.
    pub fn without_limit(self) -> Blocking<OwnedFd> {
        self.fd
    }

    /// It counts ticks and not the clock, so that the time for which forkline was suspended is not held against the
    /// host.
    fn wait_for(&self, events: PollFlags) -> io::Result<()> {
        let mut waited = Duration::ZERO;
        while self.signals.fatal().is_none() {
            match poll(&mut [PollFd::new(self.fd.0.as_fd(), events)], TICK_MS) {
                Ok(0) => waited += Duration::from_millis(TICK_MS.into()),
                Ok(_) => {
                    self.signals.set_host_silent(false);
                    return Ok(());
                }
                Err(nix::Error::EINTR) => continue,
                Err(error) => return Err(error.into()),
            }
            if waited >= self.timeout {
                return Err(timed_out(self.timeout));
            }
            if waited == NOTICE {
                self.signals.set_host_silent(true);
                let (host, waited, left) = (&self.host, waited.as_secs(), (self.timeout - waited).as_secs());
                say(format_args!("no answer from {host} for {waited} s; waiting {left} s more, or until Ctrl-C"));
            }
        }
        Err(io::Error::other("forkline was told to end"))
    }
}

pub fn timed_out(timeout: Duration) -> io::Error {
    let message = format!("it has not answered for {} s; --remote-timeout sets that limit", timeout.as_secs());
    io::Error::new(io::ErrorKind::TimedOut, message)
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.wait_for(PollFlags::POLLIN)?;
        self.fd.read(buffer)
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.wait_for(PollFlags::POLLOUT)?;
        self.fd.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
