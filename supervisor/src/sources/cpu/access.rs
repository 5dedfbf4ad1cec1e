//! Whether this user may have perf events, found by opening one.

use std::io;
use std::os::fd::OwnedFd;

use forkline_tracer::Pid;
use forkline_tracer::proc::OWN;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};

use super::event::{clock_attributes, open};

const OWN_THREAD: Pid = Pid::from_raw(0);
const FILTERED: &str = "a seccomp filter forbids them, as a container's often does";

#[derive(PartialEq, Eq)]
pub enum PerfAccess {
    /// Time in system calls has the stack that made them.
    WithKernel,
    UserOnly,
    /// The text says why.
    Denied(String),
}

impl PerfAccess {
    pub fn check() -> Self {
        let mut probe = Probe::new();
        probe.access.take().unwrap_or_else(|| probe.try_both())
    }
}

pub(super) struct Probe {
    access: Option<PerfAccess>,
    /// The kernel takes some 15 ms over the first event on a machine. While this one is open, no other is the first.
    event: Option<OwnedFd>,
}

impl Probe {
    pub fn new() -> Self {
        Self { access: is_call_fatal().then(|| PerfAccess::Denied(FILTERED.to_owned())), event: None }
    }

    /// The first call is slow, so it is left until a thread is worth sampling.
    pub fn access(&mut self) -> &PerfAccess {
        let access = self.access.take().unwrap_or_else(|| self.try_both());
        self.access.insert(access)
    }

    fn try_both(&mut self) -> PerfAccess {
        let tried = open_disabled(true).map(|event| (event, PerfAccess::WithKernel));
        match tried.or_else(|_| open_disabled(false).map(|event| (event, PerfAccess::UserOnly))) {
            Ok((event, access)) => {
                self.event = Some(event);
                access
            }
            Err(error) => PerfAccess::Denied(cause(&error)),
        }
    }
}

fn open_disabled(with_kernel: bool) -> io::Result<OwnedFd> {
    let mut attributes = clock_attributes(1_000_000, with_kernel);
    attributes.set_disabled(1);
    open(attributes, OWN_THREAD)
}

fn has_filter() -> bool {
    OWN.status.number("Seccomp").is_some_and(|mode| mode != 0)
}

fn cause(error: &io::Error) -> String {
    let level = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid");
    match level.ok().and_then(|level| level.trim().parse::<i32>().ok()) {
        Some(level @ 3..) if error.raw_os_error() == Some(libc::EACCES) => {
            format!("kernel.perf_event_paranoid is {level}, and they need 2 or less")
        }
        None => "this kernel has none".to_owned(),
        _ if has_filter() => FILTERED.to_owned(),
        _ => format!("the kernel said: {error}"),
    }
}

/// systemd's filters kill a process that makes a call they forbid. So under any filter, a child makes the call first.
fn is_call_fatal() -> bool {
    if !has_filter() {
        return false;
    }
    // SAFETY: the child only makes system calls and exits, so it needs no lock that another thread may hold.
    match unsafe { fork() } {
        Ok(ForkResult::Child) => {
            // Only the way in which the child ends matters.
            let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
            // SAFETY: the kernel refuses the null pointer, and `_exit` runs none of the parent's handlers.
            unsafe {
                libc::syscall(libc::SYS_perf_event_open, 0, 0, -1, -1, 0);
                libc::_exit(0)
            }
        }
        Ok(ForkResult::Parent { child }) => !matches!(waitpid(child, None), Ok(WaitStatus::Exited(..))),
        Err(_) => true,
    }
}
