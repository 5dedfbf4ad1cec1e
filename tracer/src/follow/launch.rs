//! Starts the root: it is forked and blocks on a pipe, is seized, and only then goes on to its exec.

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{ForkResult, Pid, execvp, fork, pipe2};

use crate::inject::payload::Payload;
use crate::proc::failure::OrLog;
use crate::ptrace::denial::PtraceDenial;
use crate::ptrace::stop::{self, Resume, WaitStatus};
use crate::ptrace::tracee::seize;

/// Starts the message that lets the child exec. The rest of it is lines of `NAME=value` for the child's environment.
const START: u8 = b'!';
const LAUNCH_FAILED: i32 = 127;

/// A child that has yet to exec. If this is dropped, the child is killed.
pub struct PendingRoot {
    pid: Pid,
    start_pipe: Option<File>,
    exec_errors: File,
}

/// A child whose exec has succeeded. If it is traced, it stays at its exec stop until a `Tracer` runs.
pub struct Root {
    /// The child's pid.
    pub pid: Pid,
    /// Why the child is not traced, if it is not.
    pub denial: Option<PtraceDenial>,
    /// If the child is not traced: the injection variables in which the payload replaced the user's own library.
    pub displaced: Vec<&'static str>,
}

impl PendingRoot {
    /// Forks a child for `command`. It inherits everything as it is now, apart from what `prepare` changes in it.
    ///
    /// # Safety
    /// This process must have only one thread.
    pub unsafe fn fork(command: &[OsString], prepare: impl FnOnce()) -> io::Result<Self> {
        let argv: Vec<CString> = command.iter().map(|word| CString::new(word.as_bytes())).collect::<Result<_, _>>()?;
        let program = argv.first().ok_or(io::ErrorKind::InvalidInput)?;
        let (start_reader, start_pipe) = pipe2(OFlag::O_CLOEXEC)?;
        let (exec_errors, error_writer) = pipe2(OFlag::O_CLOEXEC)?;
        // SAFETY: the caller guarantees one thread, so no lock is held and the child may call anything.
        if let ForkResult::Parent { child } = unsafe { fork() }? {
            return Ok(Self { pid: child, start_pipe: Some(start_pipe.into()), exec_errors: exec_errors.into() });
        }
        drop(start_pipe);
        let mut message = Vec::new();
        if let (Ok(_), [START, variables @ ..]) = (File::from(start_reader).read_to_end(&mut message), &message[..]) {
            for (name, value) in String::from_utf8_lossy(variables).lines().filter_map(|line| line.split_once('=')) {
                // SAFETY: there is no other thread to read the environment.
                unsafe { std::env::set_var(name, value) };
            }
            prepare();
            let Err(errno) = execvp(program, &argv);
            // A failure cannot be logged between fork and exec, and the exit status still tells of it.
            let _ = File::from(error_writer).write_all(&(errno as i32).to_ne_bytes());
        }
        // SAFETY: `_exit` has no preconditions. It ends the child without running the parent's exit handlers.
        unsafe { libc::_exit(LAUNCH_FAILED) }
    }

    /// The child's pid.
    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Lets the child exec, traced if possible. An untraced child is left to find the payload in its environment.
    /// The error is that of the exec.
    pub fn start(mut self, payload: Option<&Payload>) -> io::Result<Root> {
        let denial = seize(self.pid).err().map(|errno| PtraceDenial::diagnose(self.pid, errno));
        if let Some(denial) = &denial {
            log::debug!("pid {}: cannot seize the root: {denial:?}", self.pid);
        }
        let fallback = payload.filter(|_| denial.is_some());
        let (names, library) = fallback.map(|payload| (payload.variables(), payload.path())).unwrap_or_default();
        let variables = String::from_iter(names.iter().map(|name| format!("{name}={library}\n")));
        if let Some(mut start_pipe) = self.start_pipe.take() {
            // The write fails only if the child has been killed, and the tracer will report that.
            start_pipe.write_all(&[&[START], variables.as_bytes()].concat()).or_log(self.pid, "tell the root to start");
        }
        self.wait_for_exec()?;
        let mut errno = [0; 4];
        if self.exec_errors.read(&mut errno)? == errno.len() {
            self.kill();
            return Err(io::Error::from_raw_os_error(i32::from_ne_bytes(errno)));
        }
        let names_other_tool = |name: &&str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        Ok(Root { pid: self.pid, denial, displaced: names.iter().copied().filter(names_other_tool).collect() })
    }

    /// A signal may stop the child on its way to the exec, and then only its tracer can resume it.
    fn wait_for_exec(&self) -> Result<(), Errno> {
        let is_over = |timeout_ms: u8| {
            let mut pipe = [PollFd::new(self.exec_errors.as_fd(), PollFlags::POLLIN)];
            match poll(&mut pipe, timeout_ms) {
                Err(Errno::EINTR) => Ok(false),
                ready => ready.map(|ready| ready > 0),
            }
        };
        while !is_over(20)? {
            // Any stop after the exec belongs to the `Tracer`, and the exec closes the pipe before it stops.
            if ptrace::getsiginfo(self.pid).is_ok() && !is_over(0)? {
                match stop::try_wait_any()? {
                    Some((_, WaitStatus::Signal(stop))) => stop.resume(Resume::Run),
                    Some((_, WaitStatus::Group(stop))) => stop.resume(Resume::Run),
                    Some((_, WaitStatus::Trap(stop) | WaitStatus::Exiting(stop))) => stop.resume(Resume::Run),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn kill(&self) {
        kill(self.pid, Signal::SIGKILL).or_log(self.pid, "kill the root");
        while let Ok(nix::sys::wait::WaitStatus::PtraceEvent(..)) = nix::sys::wait::waitpid(self.pid, None) {
            ptrace::cont(self.pid, None).or_log(self.pid, "resume the root");
        }
    }
}

impl Drop for PendingRoot {
    fn drop(&mut self) {
        if self.start_pipe.is_some() {
            self.kill();
        }
    }
}
