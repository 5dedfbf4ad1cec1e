//! A wait status, classified once. A stop is a value whose type knows the one right way to resume it.

use std::ops::Deref;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use libc::{c_int, c_uint};
use nix::errno::Errno;
use nix::sys::ptrace;

use crate::Pid;
use crate::arch::{Registers, VECTOR_STATE_BYTES, VECTOR_STATE_SET};

pub const SYSCALL_TRAP: c_int = libc::SIGTRAP | 0x80;
/// Threads as well as processes, but not the children of this process's other threads.
pub const OUR_TASKS: c_int = libc::__WALL | libc::__WNOTHREAD;

pub enum Report {
    Died(ExitStatus),
    /// About to take a signal. An untraced child that job control stopped looks the same.
    Signal(Stopped<Signal>),
    Group(Stopped<Group>),
    /// A newborn, an interrupt or a wake-up: only the tracer's own state tells which.
    Trap(Stopped<Plain>),
    Syscall(Stopped<Plain>),
    Spawned(Stopped<WithTid>),
    Exec(Stopped<WithTid>),
    Exiting(Stopped<Plain>),
}

/// Returns `Ok(None)` if nothing is ready. The kernel looks at every tracee.
pub fn next_report() -> Result<Option<(Pid, Report)>, Errno> {
    report_of(Pid::from_raw(-1))
}

/// The same for one thread. nix's `waitpid` fails on real-time signals.
pub fn report_of(tid: Pid) -> Result<Option<(Pid, Report)>, Errno> {
    let mut status = 0;
    // SAFETY: `status` is writable.
    let tid = Errno::result(unsafe {
        libc::waitpid(tid.as_raw(), &mut status, OUR_TASKS | libc::WUNTRACED | libc::WNOHANG)
    })?;
    Ok((tid != 0).then(|| (Pid::from_raw(tid), classify(Tracee(Pid::from_raw(tid)), status))))
}

fn classify(tracee: Tracee, status: c_int) -> Report {
    if !libc::WIFSTOPPED(status) {
        return Report::Died(ExitStatus::from_raw(status));
    }
    match (status >> 16, libc::WSTOPSIG(status)) {
        (0, SYSCALL_TRAP) => Report::Syscall(Stopped { tracee, kind: Plain }),
        (0, signal) => Report::Signal(Stopped { tracee, kind: Signal(signal) }),
        (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => {
            Report::Group(Stopped { tracee, kind: Group(signal) })
        }
        (libc::PTRACE_EVENT_FORK..=libc::PTRACE_EVENT_CLONE, _) => Report::Spawned(Stopped { tracee, kind: WithTid }),
        (libc::PTRACE_EVENT_EXEC, _) => Report::Exec(Stopped { tracee, kind: WithTid }),
        (libc::PTRACE_EVENT_EXIT, _) => Report::Exiting(Stopped { tracee, kind: Plain }),
        _ => Report::Trap(Stopped { tracee, kind: Plain }),
    }
}

/// A thread in a ptrace stop. Any call may find that it was killed meanwhile; its death is then reported as usual.
pub struct Tracee(Pid);

impl Tracee {
    pub fn tid(&self) -> Pid {
        self.0
    }

    pub fn registers(&self) -> Result<Registers, Errno> {
        ptrace::getregs(self.0).map(Registers)
    }

    pub fn set_registers(&self, registers: &Registers) -> Result<(), Errno> {
        ptrace::setregs(self.0, registers.0)
    }

    pub fn vector_state(&self) -> Result<Vec<u8>, Errno> {
        let mut state = vec![0; VECTOR_STATE_BYTES];
        let len = self.transfer_vector_state(libc::PTRACE_GETREGSET as c_uint, &mut state)?;
        state.truncate(len);
        Ok(state)
    }

    pub fn set_vector_state(&self, state: &mut [u8]) -> Result<(), Errno> {
        self.transfer_vector_state(libc::PTRACE_SETREGSET as c_uint, state).map(drop)
    }

    fn transfer_vector_state(&self, request: c_uint, state: &mut [u8]) -> Result<usize, Errno> {
        let mut buffer = libc::iovec { iov_base: state.as_mut_ptr().cast(), iov_len: state.len() };
        // SAFETY: the kernel stays within the buffer, and shortens its length to what it used.
        Errno::result(unsafe { libc::ptrace(request as _, self.0, VECTOR_STATE_SET, &raw mut buffer) })?;
        Ok(buffer.iov_len)
    }

    /// Returns the mask that it had.
    pub fn swap_signal_mask(&self, mask: u64) -> Result<u64, Errno> {
        let old = self.signal_mask()?;
        // SAFETY: the kernel reads 8 bytes at that address.
        Errno::result(unsafe { libc::ptrace(libc::PTRACE_SETSIGMASK, self.0, 8usize, &raw const mask) }).map(|_| old)
    }

    pub fn signal_mask(&self) -> Result<u64, Errno> {
        let mut mask = 0u64;
        // SAFETY: the kernel writes 8 bytes at that address.
        Errno::result(unsafe { libc::ptrace(libc::PTRACE_GETSIGMASK, self.0, 8usize, &raw mut mask) }).map(|_| mask)
    }

    /// Whether it has turned on syscall user dispatch. Kernels before 6.4 do not say.
    pub fn dispatches_syscalls(&self) -> bool {
        const GET_SYSCALL_USER_DISPATCH_CONFIG: c_uint = 0x4211;
        let mut config = [0u64; 4];
        // SAFETY: the kernel writes at most that many bytes. The mode comes first, and stays 0 if the call fails.
        unsafe { libc::ptrace(GET_SYSCALL_USER_DISPATCH_CONFIG as _, self.0, size_of_val(&config), &raw mut config) };
        config[0] != 0
    }

    /// For requests that take only a signal number. nix has neither `PTRACE_LISTEN` nor real-time signals.
    pub fn restart(&self, request: c_uint, signal: c_int) -> Result<(), Errno> {
        // SAFETY: these requests touch no memory of ours.
        Errno::result(unsafe { libc::ptrace(request as _, self.0, 0usize, signal as usize) }).map(drop)
    }
}

#[must_use = "a stopped thread hangs until it is resumed"]
pub struct Stopped<K> {
    tracee: Tracee,
    kind: K,
}

pub struct Plain;
pub struct Signal(c_int);
pub struct Group(c_int);
/// A fork, which names the child, or an exec, which names the thread that made it.
pub struct WithTid;

pub trait StopKind {
    /// `PTRACE_CONT` in a group-stop would undo Ctrl-Z.
    const STAYS_STOPPED: bool = false;

    fn signal_to_deliver(&self) -> c_int {
        0
    }
}

impl StopKind for Plain {}
impl StopKind for WithTid {}

impl StopKind for Group {
    const STAYS_STOPPED: bool = true;
}

impl StopKind for Signal {
    fn signal_to_deliver(&self) -> c_int {
        self.0
    }
}

#[derive(Clone, Copy)]
pub enum Resume {
    Run,
    ToNextSyscall,
}

impl<K: StopKind> Stopped<K> {
    pub fn resume(self, how: Resume) {
        let request = match how {
            _ if K::STAYS_STOPPED => libc::PTRACE_LISTEN,
            Resume::Run => libc::PTRACE_CONT,
            Resume::ToNextSyscall => libc::PTRACE_SYSCALL,
        };
        // It fails only for a thread that is no longer stopped.
        let _ = self.tracee.restart(request as c_uint, self.kind.signal_to_deliver());
    }

    /// If it fails, the thread is dying and still ours.
    pub fn detach(self) -> Result<(), Errno> {
        self.tracee.restart(libc::PTRACE_DETACH as c_uint, self.kind.signal_to_deliver())
    }
}

impl Stopped<Signal> {
    pub fn signal(&self) -> c_int {
        self.kind.0
    }

    pub fn discard_signal(self) -> Stopped<Plain> {
        Stopped { tracee: self.tracee, kind: Plain }
    }

    /// Fails for a child that is not traced.
    pub fn sender(&self) -> Result<Option<Pid>, Errno> {
        let info = ptrace::getsiginfo(self.tid())?;
        // SAFETY: a signal that a process sent carries that process's pid.
        Ok((info.si_code <= 0).then(|| Pid::from_raw(unsafe { info.si_pid() })))
    }
}

impl Stopped<Group> {
    pub fn signal(&self) -> c_int {
        self.kind.0
    }
}

impl Stopped<WithTid> {
    pub fn other_tid(&self) -> Result<Pid, Errno> {
        ptrace::getevent(self.tid()).map(|tid| Pid::from_raw(tid as i32))
    }
}

impl<K> Deref for Stopped<K> {
    type Target = Tracee;

    fn deref(&self) -> &Tracee {
        &self.tracee
    }
}
