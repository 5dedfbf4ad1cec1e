//! The forkline at the other end of ssh. It runs the worker, and connects that to the client.

use std::ffi::OsString;
use std::io::{self, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::{Context, Result, bail};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use super::blocking::{Blocking, wait_for_any};
use super::protocol::{Message, Outbox, REPLY_PREFIX, Stream, VERSION};
use super::streams::{Outgoing, Stop, Streams};
use crate::failure::{OWN_FAILURE, say};
use crate::logging::OrLog;
use crate::sys::frame;
use crate::sys::thread::spawn;

/// The most that a pipe can hold, unless root has raised that.
const MAX_PIPE_BYTES: usize = 1 << 20;
/// Until the worker is reaped, its pid cannot become that of another process, so it is safe to signal.
const WITHOUT_REAPING: WaitPidFlag = WaitPidFlag::WEXITED.union(WaitPidFlag::WNOWAIT);

pub fn print_protocol() -> ExitCode {
    println!("{VERSION}");
    ExitCode::SUCCESS
}

pub fn run() -> Result<ExitCode> {
    let mut to_client = Blocking(io::stdout());
    to_client.write_all(format!("\n{REPLY_PREFIX}ready {VERSION}\n").as_bytes())?;
    let outbox = Outbox::start(to_client)?;
    let mut from_client = BufReader::new(Blocking(io::stdin()));
    let (mut child, socket) = start_worker(read_arguments(&mut from_client)?)?;
    let worker = Pid::from_raw(child.id() as i32);
    let mut streams = Streams::new(outbox.clone());
    let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        unreachable!("all three are piped")
    };

    let input = streams.incoming(Stream::Stdin);
    spawn("stdin", move || input.copy_to(stdin).or_log("write to the job's stdin"))?;
    let is_over = Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?);
    let outputs = [
        send_output(streams.outgoing(Stream::Stdout), JobOutput::new(stdout.into(), is_over.clone()))?,
        send_output(streams.outgoing(Stream::Stderr), JobOutput::new(stderr.into(), is_over.clone()))?,
    ];
    let recording = send_recording(streams.outgoing(Stream::Recording), socket.try_clone()?)?;
    let at_exit = is_over.clone();
    spawn("worker", move || {
        let status = wait_for_exit(worker);
        at_exit.write(1).or_log("end the job's output");
        // After the status, a Ctrl-C ends the client. That must not cost the recording its end.
        recording.join().ok();
        outbox.send(Message::Exit(status));
    })?;

    serve(from_client, &mut streams, worker, &socket).or_log("read the connection");
    // As when a terminal hangs up. The tracer leaves by itself once the recording has nowhere to go.
    if child.try_wait()?.is_none() {
        killpg(worker, Signal::SIGHUP).and_then(|()| killpg(worker, Signal::SIGCONT)).or_log("hang up on the job");
    }
    // Only now does its stdin end, so that the job does not take a part of its input for the whole.
    drop(streams);
    is_over.write(1)?;
    for output in outputs {
        output.join().ok();
    }
    Ok(ExitCode::SUCCESS)
}

fn read_arguments(mut from_client: impl Read) -> Result<Vec<OsString>> {
    let mut arguments = Vec::new();
    loop {
        match Message::read_from(&mut from_client)? {
            Some(Message::Argument(word)) => arguments.push(word),
            Some(Message::Heartbeat) => {}
            Some(Message::Start) if !arguments.is_empty() => return Ok(arguments),
            Some(Message::Signal(signal)) => bail!("{signal} came before the command had started"),
            Some(_) => bail!(frame::malformed()),
            None => bail!("no command came; `forkline agent` is for --remote to run"),
        }
    }
}

/// It leads a process group, which the job shares. Also returns the socket on which it sends its recording.
fn start_worker(mut arguments: Vec<OsString>) -> Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    // No other child is started while this is open.
    fcntl(&theirs, FcntlArg::F_SETFD(FdFlag::empty()))?;
    arguments.insert(1, format!("--agent-socket={}", theirs.as_raw_fd()).into());
    // Unlike /proc/self/exe, the name still works if another client has just replaced the copy.
    let mut command = Command::new(std::env::args_os().next().context("forkline was run without its name")?);
    command.args(arguments).process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok((command.spawn().context("cannot start forkline")?, ours))
}

/// Returns when the client has said goodbye, or the connection has ended.
fn serve(mut from_client: impl Read, streams: &mut Streams, worker: Pid, mut socket: &UnixStream) -> io::Result<()> {
    loop {
        match Message::read_from(&mut from_client)? {
            None | Some(Message::Bye) => return Ok(()),
            Some(Message::Reserved) => {
                socket.write_all(&[1]).or_log("let the worker begin");
            }
            // These come from a terminal, which sends them to the whole job.
            Some(Message::Signal(signal @ (Signal::SIGINT | Signal::SIGQUIT | Signal::SIGHUP))) => {
                killpg(worker, signal).or_log("signal the job");
            }
            Some(Message::Signal(signal)) => {
                kill(worker, signal).or_log("signal the worker");
            }
            Some(message) => streams.deliver(message)?,
        }
    }
}

fn wait_for_exit(worker: Pid) -> u8 {
    match waitid(Id::Pid(worker), WITHOUT_REAPING).or_log("wait for the worker") {
        Some(WaitStatus::Exited(_, status)) => status as u8,
        Some(WaitStatus::Signaled(_, signal, _)) => {
            say(format_args!("{signal} killed forkline on the other machine"));
            128 + signal as u8
        }
        _ => OWN_FAILURE,
    }
}

fn send_recording(stream: Outgoing, socket: UnixStream) -> Result<JoinHandle<()>> {
    spawn("recording", move || {
        stream.send_all(Blocking(&socket));
        // If the client takes no more, the worker's next write must fail.
        socket.shutdown(Shutdown::Both).or_log("close the worker's socket");
    })
}

fn send_output(stream: Outgoing, mut output: JobOutput) -> Result<JoinHandle<()>> {
    spawn("output", move || {
        if stream.send_all(&mut output) != Stop::Refused {
            output.discard_the_rest();
        }
    })
}

/// The job's stdout or stderr. It ends soon after the worker does, though a process that runs on may hold it for good.
struct JobOutput {
    /// `None` once every writer has closed it.
    pipe: Option<OwnedFd>,
    is_over: Arc<EventFd>,
    bytes_since_over: usize,
}

impl JobOutput {
    fn new(pipe: OwnedFd, is_over: Arc<EventFd>) -> Self {
        Self { pipe: Some(pipe), is_over, bytes_since_over: 0 }
    }

    /// A process that runs on would die of SIGPIPE at its next write. `cat` reads for it, and ends when it does.
    fn discard_the_rest(self) {
        if let Some(pipe) = self.pipe {
            let mut cat = Command::new("cat");
            cat.stdin(pipe).stdout(Stdio::null()).stderr(Stdio::null()).spawn().or_log("discard the job's output");
        }
    }
}

impl Read for JobOutput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(pipe) = &self.pipe else { return Ok(0) };
        // The pipe is looked at second, so it has all that was written before the worker ended.
        let mut ready = [self.is_over.as_fd(), pipe.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        wait_for_any(&mut ready)?;
        let [is_over, is_readable] = ready.map(|fd| fd.any() == Some(true));
        if !is_readable || self.bytes_since_over >= MAX_PIPE_BYTES {
            return Ok(0);
        }
        let length = Blocking(pipe).read(buffer)?;
        if length == 0 {
            self.pipe = None;
        } else if is_over {
            self.bytes_since_over += length;
        }
        Ok(length)
    }
}
