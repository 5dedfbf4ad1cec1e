//! What the tracer reads and records at an exec stop.

use std::time::Instant;

use nix::errno::Errno;
use nix::unistd::Pid;

use super::event::Exec;
use super::setuid::SetuidReexec;
use super::signals::held;
use super::tracees::{State, Thread, Tracees};
use crate::arch::Registers;
use crate::inject::exec::Outcome;
use crate::inject::exec::initial_stack::InitialStack;
use crate::proc::failure::OrLog;
use crate::proc::{self, Dir, OpenFile, Status};
use crate::ptrace::tracee::Tracee;

/// A process at its exec stop, as it was before any injection.
pub struct ExecStop<'a> {
    pub tracee: &'a Tracee,
    pub dir: Dir,
    pub status: Status,
    pub inner_pid: Pid,
    registers: Result<Registers, Errno>,
    pub stack: Result<InitialStack, Errno>,
    /// Complete except for its `hooks`.
    pub program: Exec,
}

impl<'a> ExecStop<'a> {
    pub fn read(tracee: &'a Tracee, serial: u32) -> Self {
        let pid = tracee.tid();
        let dir = Dir::of(pid);
        let status = dir.status_or_empty();
        let inner_pid = status.inner_pid().unwrap_or(pid);
        let mut program = Exec { serial, executable: dir.link("exe"), cwd: dir.link("cwd"), ..Exec::default() };
        (program.cpu_time, program.thread_totals) = (proc::cpu_time(pid), dir.schedstat());
        program.inner_pid = (inner_pid != pid).then_some(inner_pid);
        program.pid_namespace = program.inner_pid.and_then(|_| proc::pid_namespace(&dir));
        program.channels = (0..3).filter_map(|fd| dir.open_file(fd)).filter(OpenFile::is_channel).collect();
        let registers = tracee.registers();
        let stack = registers
            .and_then(|registers| InitialStack::read(tracee, registers.stack_pointer(), registers.word_bytes()));
        match &stack {
            Ok(stack) => {
                program.argv = stack.joined(&stack.argv);
                program.script_index = stack.script_index();
                program.environment = Some(stack.joined(&stack.envp));
            }
            Err(_) => program.argv = dir.read("cmdline").or_log(pid, "read its command line").unwrap_or_default(),
        }
        Self { tracee, dir, status, inner_pid, registers, stack, program }
    }

    /// Enters the new program in the table as its process's only thread, and returns its description.
    pub fn register(self, outcome: Outcome, tracees: &mut Tracees) -> Exec {
        let pid = self.tracee.tid();
        let state = match (outcome.memfd_injection, self.setuid_reexec()) {
            (Some(injection), _) => State::MemfdInjection(Box::new(injection)),
            (None, Some(reexec)) => State::SetuidReexec(reexec),
            (None, None) => State::Running,
        };
        let process = tracees.add_thread(pid, Thread { process: pid, inner_tid: self.inner_pid, state });
        process.serial = self.program.serial;
        process.mailbox = outcome.mailbox;
        (process.borrowed_memory, process.exec_notifications) = (None, 0);
        process.injected_at = outcome.mailbox.map(|_| Instant::now());
        held::resend_after_exec(pid, process);
        Exec { hooks: outcome.hooks, ..self.program }
    }

    fn setuid_reexec(&self) -> Option<SetuidReexec> {
        let may_be_setuid = self.stack.as_ref().map_or(true, InitialStack::is_secure);
        let registers = self.registers.ok().filter(|_| may_be_setuid)?;
        SetuidReexec::new(registers, &self.status, self.stack.is_ok())
    }
}
