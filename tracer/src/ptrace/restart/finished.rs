//! Calls whose results are final, on a CPU whose kernel cannot say so.
//!
//! There a thread that is just after a system call looks the same whether the call has just ended, or a signal handler
//! has just returned to it. To restart it in the second case would take back an EINTR that the program is owed.

use nix::unistd::Pid;
use rustc_hash::FxHashMap;

use super::kind::INTERRUPTED;
use crate::arch::{FORGETS_SYSCALL_AT_SIGNAL, Registers};
use crate::proc::Dir;

/// Handlers may be nested, each in a call of the one before.
const MAX_PER_THREAD: usize = 4;

struct Finished {
    registers: Registers,
    /// How often the thread had gone to sleep at its latest stop with these registers.
    sleep_count: Option<u64>,
}

#[derive(Default)]
pub(super) struct FinishedCalls(FxHashMap<Pid, Vec<Finished>>);

impl FinishedCalls {
    /// The stopped thread will go on with these registers, perhaps after a handler.
    pub fn add(&mut self, tid: Pid, mut registers: Registers) {
        if !FORGETS_SYSCALL_AT_SIGNAL || !registers.is_at_syscall() {
            return;
        }
        if registers.will_restart() {
            registers.set_result(INTERRUPTED);
        }
        let calls = self.0.entry(tid).or_default();
        calls.retain(|call| call.registers.stack_pointer() != registers.stack_pointer());
        if calls.len() == MAX_PER_THREAD {
            calls.remove(0);
        }
        calls.push(Finished { registers, sleep_count: sleep_count(tid) });
    }

    /// Whether a stopped thread with these registers is still after a finished call, and not in a new one like it.
    pub fn contains(&mut self, tid: Pid, registers: &Registers) -> bool {
        let Some(calls) = self.0.get_mut(&tid) else { return false };
        let Some(index) = calls.iter().position(|call| call.registers == *registers) else { return false };
        let (call, count) = (&mut calls[index], sleep_count(tid));
        // A stop counts as a sleep. The return from a handler is a call too, and has some other first argument.
        let has_slept = call.sleep_count.map(|count| count + 1) < count;
        if has_slept && call.registers.argument(0) == registers.argument(0) {
            calls.remove(index);
            return false;
        }
        call.sleep_count = count;
        true
    }

    pub fn forget(&mut self, tid: Pid) {
        self.0.remove(&tid);
    }
}

fn sleep_count(tid: Pid) -> Option<u64> {
    Dir::of(tid).status_or_empty().sleep_count()
}
