//! The exec stop.

use std::time::Instant;

use forkline_payload::handoff;
use nix::errno::Errno;

use super::{Mode, Task, Tracer, privilege};
use crate::inject::{InitialStack, NewProgram, Outcome};
use crate::proc::Dir;
use crate::stop::{Stopped, WithTid};
use crate::{Event, Exec, Hooks, Observer, Pid, ReleaseReason};

impl<O: Observer> Tracer<O> {
    pub(super) fn on_exec(&mut self, stop: Stopped<WithTid>) {
        let pid = stop.tid();
        if !self.processes.contains_key(&pid) {
            let _ = stop.detach();
            return;
        }
        let (dir, stamp) = (Dir::of(pid), self.next_stamp());
        let status = dir.status().unwrap_or_default();
        let inner_pid = status.inner_pid().unwrap_or(pid);
        let mut exec = Exec { stamp, executable: dir.link("exe"), cwd: dir.link("cwd"), ..Exec::default() };
        exec.inner_pid = (inner_pid != pid).then_some(inner_pid);
        let registers = stop.registers();
        let stack = registers.and_then(|it| InitialStack::read(&stop, it.stack_pointer(), it.word_bytes()));
        match &stack {
            Ok(stack) => (exec.argv, exec.environment) = (stack.joined(&stack.argv), Some(stack.joined(&stack.envp))),
            Err(_) => exec.argv = dir.read("cmdline").unwrap_or_default(),
        }
        let (outcome, will_trace_itself): (Outcome, _) = match (&stack, self.executables.inspect(&dir)) {
            (Ok(stack), Ok(elf)) => {
                let (executable, stamp) = (&exec.executable, handoff::stamp(stamp, inner_pid.as_raw() as u32));
                let program =
                    NewProgram { tracee: &stop, dir: &dir, status: &status, stack, executable, elf: &elf, stamp };
                let injector = self.injector.as_ref().filter(|_| self.finish_by.is_none() && self.parting.is_none());
                (injector.map(|injector| injector.inject(&program)).unwrap_or_default(), program.will_trace_itself())
            }
            // It was killed, and never ran.
            (Err(Errno::ESRCH), _) => (Hooks::Off.into(), false),
            (Err(_), _) => (Hooks::Unreadable.into(), false),
            (Ok(_), Err(error)) => (Hooks::Failed(format!("its executable could not be read: {error}")).into(), false),
        };
        let may_be_setuid = stack.as_ref().map_or(true, InitialStack::is_secure);
        let attempt =
            registers.ok().filter(|_| may_be_setuid).and_then(|it| privilege::Attempt::new(it, &status, stack.is_ok()));
        let mode = match (outcome.smuggle, attempt) {
            (Some(smuggle), _) => Mode::Smuggling(Box::new(smuggle)),
            (None, Some(attempt)) => Mode::RegainingPrivilege(attempt),
            (None, None) => Mode::Running,
        };

        // The thread that made the call has taken the leader's id. Its old one will never be reported.
        self.remove_other_threads(pid);
        self.unhooked.forget(pid);
        self.newest.take_if(|newest| *newest == pid);
        let process = self.add_task(pid, Task { process: pid, inner_tid: inner_pid, mode });
        (process.stamp, process.mailbox) = (stamp, outcome.mailbox);
        process.injected_at = outcome.mailbox.map(|_| Instant::now());
        super::last_flush::repeat_if_swallowed(pid, process.doomed_by.take());
        self.observer.observe(pid, Event::Exec(Box::new(Exec { hooks: outcome.hooks, ..exec })));
        if will_trace_itself {
            self.mark_leaving(pid, ReleaseReason::LeakSanitizer);
        }
        self.resume(stop);
    }

    fn remove_other_threads(&mut self, pid: Pid) {
        let threads = self.processes.get_mut(&pid).map(|process| std::mem::take(&mut process.threads));
        for tid in threads.into_iter().flatten() {
            self.tasks.remove(&tid);
            self.repeats.forget(tid);
        }
    }
}
