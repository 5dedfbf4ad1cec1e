//! Starts the root: forked and held on a pipe, seized, and only then let go on to its exec.

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{ForkResult, execvp, fork, pipe2};

use crate::denial::Denial;
use crate::stop::{self, Report, Resume};
use crate::{Payload, Pid};

/// No `PTRACE_O_EXITKILL`: the job must outlive a dead supervisor.
pub(crate) const OPTIONS: Options = Options::PTRACE_O_TRACEFORK
    .union(Options::PTRACE_O_TRACEVFORK)
    .union(Options::PTRACE_O_TRACECLONE)
    .union(Options::PTRACE_O_TRACEEXEC)
    .union(Options::PTRACE_O_TRACEEXIT)
    .union(Options::PTRACE_O_TRACESYSGOOD);

/// Starts the message that lets the child go. The rest of it is lines of `NAME=value` for its environment.
const GO: u8 = b'!';
const LAUNCH_FAILED: i32 = 127;

/// A child that has yet to exec. If this is dropped, it never does.
pub struct Held {
    pid: Pid,
    gate: Option<File>,
    exec_errors: File,
}

/// A child whose exec has succeeded. If it is traced, it is stopped there until a [`crate::Tracer`] takes it.
pub struct Root {
    pub pid: Pid,
    pub denial: Option<Denial>,
    /// If it is not traced, the injection variables in which the payload took the place of the user's own library.
    pub displaced: Vec<&'static str>,
}

impl Held {
    /// The child inherits everything as it is now, apart from what `prepare` changes in it.
    ///
    /// # Safety
    /// This process must have only one thread.
    pub unsafe fn fork(command: &[OsString], prepare: impl FnOnce()) -> io::Result<Self> {
        let argv: Vec<CString> = command.iter().map(|word| CString::new(word.as_bytes())).collect::<Result<_, _>>()?;
        let program = argv.first().ok_or(io::ErrorKind::InvalidInput)?;
        let (gate_out, gate) = pipe2(OFlag::O_CLOEXEC)?;
        let (exec_errors, errors_in) = pipe2(OFlag::O_CLOEXEC)?;
        // SAFETY: with one thread, the child may do anything.
        if let ForkResult::Parent { child } = unsafe { fork() }? {
            return Ok(Self { pid: child, gate: Some(gate.into()), exec_errors: exec_errors.into() });
        }
        drop(gate);
        let mut message = Vec::new();
        if let (Ok(_), [GO, variables @ ..]) = (File::from(gate_out).read_to_end(&mut message), &message[..]) {
            for (name, value) in String::from_utf8_lossy(variables).lines().filter_map(|line| line.split_once('=')) {
                // SAFETY: there is no other thread to read the environment.
                unsafe { std::env::set_var(name, value) };
            }
            prepare();
            let Err(errno) = execvp(program, &argv);
            let _ = File::from(errors_in).write_all(&(errno as i32).to_ne_bytes());
        }
        // SAFETY: it ends the child without running the parent's exit handlers.
        unsafe { libc::_exit(LAUNCH_FAILED) }
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Lets the child exec, traced if possible. If not, it is left to find the payload in its environment.
    /// The error is that of the exec.
    pub fn start(mut self, payload: Option<&Payload>) -> io::Result<Root> {
        let denial = ptrace::seize(self.pid, OPTIONS).err().map(|errno| Denial::diagnose(self.pid, errno));
        let fallback = payload.filter(|_| denial.is_some());
        let (names, library) = fallback.map(|payload| (payload.variables(), payload.path())).unwrap_or_default();
        let variables = String::from_iter(names.iter().map(|name| format!("{name}={library}\n")));
        if let Some(mut gate) = self.gate.take() {
            // It fails only if the child has been killed, and the tracer will report that.
            let _ = gate.write_all(&[&[GO], variables.as_bytes()].concat());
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

    /// A signal may stop the child on its way, and then only we can move it on.
    fn wait_for_exec(&self) -> Result<(), Errno> {
        let is_over = |patience_ms: u8| match poll(
            &mut [PollFd::new(self.exec_errors.as_fd(), PollFlags::POLLIN)],
            patience_ms,
        ) {
            Err(Errno::EINTR) => Ok(false),
            ready => ready.map(|ready| ready > 0),
        };
        while !is_over(20)? {
            // Any stop after the exec belongs to the tracer, and the exec closes the pipe first.
            if ptrace::getsiginfo(self.pid).is_ok() && !is_over(0)? {
                match stop::next_report()? {
                    Some((_, Report::Signal(stop))) => stop.resume(Resume::Run),
                    Some((_, Report::Group(stop))) => stop.resume(Resume::Run),
                    Some((_, Report::Trap(stop) | Report::Exiting(stop))) => stop.resume(Resume::Run),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn kill(&self) {
        let _ = kill(self.pid, Signal::SIGKILL);
        while let Ok(nix::sys::wait::WaitStatus::PtraceEvent(..)) = nix::sys::wait::waitpid(self.pid, None) {
            let _ = ptrace::cont(self.pid, None);
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.gate.is_some() {
            self.kill();
        }
    }
}
