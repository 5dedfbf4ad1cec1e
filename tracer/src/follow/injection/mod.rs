//! When to inject: at each exec, and in an attached process once a thread is at a safe point.

pub mod pending;

use std::io::ErrorKind;
use std::path::Path;

use nix::errno::Errno;

use self::pending::PendingInjections;
use super::event::Observer;
use super::exec::ExecStop;
use super::tracees::{Tracees, identity};
use crate::inject::elf::ElfCache;
use crate::inject::exec::Outcome;
use crate::inject::exec::program::NewProgram;
use crate::inject::hooks::Hooks;
use crate::inject::injector::Injector;
use crate::inject::payload::Payload;
use crate::proc::Dir;
use crate::ptrace::restart::Restarts;
use crate::ptrace::tracee::Tracee;

pub struct Injections {
    /// `None` if the tracer only follows.
    injector: Option<Injector>,
    executables: ElfCache,
    pub pending: PendingInjections,
}

impl Injections {
    pub fn new(injector: Option<Injector>) -> Self {
        Self { injector, executables: ElfCache::default(), pending: PendingInjections::default() }
    }

    pub fn payload(&self) -> Option<&Payload> {
        self.injector.as_ref().map(Injector::payload)
    }

    /// Also returns whether the program will trace itself, which is worked out even if it may not be injected.
    pub fn inject_at_exec(&mut self, exec: &ExecStop, may_inject: bool) -> (Outcome, bool) {
        let (pid, executable) = (exec.tracee.tid(), &exec.program.executable);
        let (outcome, will_trace_itself): (Outcome, _) = match (&exec.stack, self.executables.inspect(&exec.dir)) {
            (Ok(stack), Ok(elf)) => {
                let program = NewProgram {
                    tracee: exec.tracee,
                    dir: &exec.dir,
                    status: &exec.status,
                    stack,
                    executable,
                    elf: &elf,
                    identity: identity(exec.program.serial, exec.inner_pid),
                };
                let outcome = match &self.injector {
                    Some(injector) if may_inject => injector.inject_at_exec(&program),
                    _ => Hooks::Off.into(),
                };
                (outcome, program.will_trace_itself())
            }
            // The program was killed, and never ran. gVisor says only that its memory has gone.
            (Err(Errno::ESRCH | Errno::EFAULT), _) => (Hooks::Off.into(), false),
            (Err(errno), _) => {
                log::debug!("pid {pid}: cannot read the stack of {executable:?}: {errno}");
                (Hooks::Unreadable.into(), false)
            }
            (Ok(_), Err(error)) => (Hooks::Failed(format!("its executable could not be read: {error}")).into(), false),
        };
        if let Hooks::Failed(reason) = &outcome.hooks {
            log::debug!("pid {pid}: cannot inject {executable:?}: {reason:?}");
        }
        (outcome, will_trace_itself)
    }

    /// Whether a process that has just been seized is to get the hooks. `thread` is one of its live threads.
    pub fn hooks_for_running(&mut self, thread: &Dir, executable: &Path) -> Hooks {
        let hooks = match (&self.injector, self.executables.inspect(thread)) {
            (None, _) => Hooks::Off,
            (Some(injector), Ok(elf)) => injector.hooks_for_running(&elf, executable, &thread.status_or_empty()),
            (Some(_), Err(error)) if error.kind() == ErrorKind::PermissionDenied && thread.path("exe").exists() => {
                Hooks::Unreadable
            }
            // The process is in mid-exec or is ending, and its next stop will tell which.
            (Some(injector), Err(_)) => {
                Hooks::Injected { variables: injector.payload().variables().to_vec(), replaced: Vec::new() }
            }
        };
        if matches!(hooks, Hooks::Failed(_) | Hooks::Unreadable) {
            log::debug!("pid {}: cannot inject {executable:?}: {hooks:?}", thread.id());
        }
        hooks
    }

    /// At a trap: starts the injection of an attached process, if this thread is at a safe point.
    pub fn inject_if_safe(
        &mut self,
        tracee: &Tracee,
        tracees: &mut Tracees,
        restarts: &Restarts,
        observer: &mut impl Observer,
    ) {
        if let Some(injector) = &self.injector {
            self.pending.inject_if_safe(tracee, injector.payload(), tracees, restarts, observer);
        }
    }
}
