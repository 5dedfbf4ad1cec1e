//! What a thread is doing, from `/proc`, with no stop.

use forkline_formats::Time;
use forkline_formats::model::ThreadState;
use forkline_tracer::proc::{Dir, Schedstat, Status};
use forkline_tracer::{Pid, UnwindRegisters};

/// How far the time that samples call on-CPU may be from the scheduler's count.
const MAX_BALANCE_NS: i64 = 40_000_000;

#[derive(Clone, Copy)]
pub enum Activity {
    Gone,
    /// It has not run since it was last seen blocked.
    Unchanged(ThreadState),
    In(ThreadState),
}

/// Where a blocked thread is.
pub struct BlockedAt {
    /// Its system call's number and first argument. A page fault blocks with no call.
    pub call: Option<(u32, u64)>,
    pub registers: UnwindRegisters,
}

pub struct StateReader {
    dir: Dir,
    /// `None` where the kernel keeps no such counts.
    schedstat: Option<Schedstat>,
    last: Option<(ThreadState, Time)>,
    preemptions: u64,
    /// The CPU time that the scheduler has counted, less the time that samples have called on-CPU.
    balance_ns: i64,
    pub inner_tid: u32,
}

impl StateReader {
    pub fn new(tid: Pid) -> Self {
        let inner_tid = tid.as_raw() as u32;
        Self { dir: Dir::of(tid), schedstat: None, last: None, preemptions: 0, balance_ns: 0, inner_tid }
    }

    /// The thread's CPU time as of the last read.
    pub fn cpu_ns(&self) -> Option<u64> {
        self.schedstat.map(|counts| counts.cpu.as_nanos() as u64)
    }

    pub fn is_on_cpu(&self) -> bool {
        matches!(self.last, Some((ThreadState::OnCpu, _)))
    }

    /// Whether the thread has had a CPU since the last read, or may have.
    pub fn has_run(&self) -> bool {
        self.schedstat.is_none() || self.dir.schedstat() != self.schedstat
    }

    /// The same, where not knowing counts as no.
    pub fn has_surely_run(&self) -> bool {
        self.schedstat.is_some() && self.has_run()
    }

    pub fn read(&mut self, now: Time) -> Activity {
        let schedstat = self.dir.schedstat();
        let Some(status) = self.dir.status().ok().filter(|status| !status.has_exited()) else { return Activity::Gone };
        let has_run = schedstat.is_none() || schedstat != self.schedstat;
        self.settle_balance(schedstat, now);
        self.inner_tid = status.inner_pid().map_or(self.inner_tid, |tid| tid.as_raw() as u32);
        let state = match status.state() {
            Some('R') => self.on_cpu_or_queued(&status),
            Some('D') => ThreadState::Uninterruptible,
            Some('T' | 't') => ThreadState::Stopped,
            _ => ThreadState::Sleeping,
        };
        let is_same = self.last.replace((state, now)).is_some_and(|(before, _)| before == state);
        if is_same && !has_run && !state.is_running() { Activity::Unchanged(state) } else { Activity::In(state) }
    }

    fn settle_balance(&mut self, schedstat: Option<Schedstat>, now: Time) {
        let before = self.cpu_ns();
        self.schedstat = schedstat;
        let used = self.cpu_ns().unwrap_or(0).saturating_sub(before.unwrap_or(0));
        let claimed = self.last.filter(|(state, _)| *state == ThreadState::OnCpu).map_or(0, |(_, since)| now - since);
        self.balance_ns = (self.balance_ns + used as i64 - claimed as i64).clamp(-MAX_BALANCE_NS, MAX_BALANCE_NS);
    }

    /// A thread is on a CPU if it has come to one more often than it has left one. But on a busy machine the sampler
    /// takes some thread's CPU in order to look, so a thread that was preempted is given the CPU time that it is owed.
    /// One that has only been woken is not: it used none where it is now.
    fn on_cpu_or_queued(&mut self, status: &Status) -> ThreadState {
        let Some(schedstat) = self.schedstat else { return ThreadState::OnCpu };
        let [sleeps, preemptions] =
            ["voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"].map(|name| status.number(name).unwrap_or(0));
        let was_preempted = std::mem::replace(&mut self.preemptions, preemptions) != preemptions;
        let has_cpu = schedstat.timeslices > sleeps + preemptions && self.balance_ns > -MAX_BALANCE_NS;
        if has_cpu || (was_preempted && self.balance_ns > 0) { ThreadState::OnCpu } else { ThreadState::Queued }
    }

    /// `None` if the thread is running again, or may not be examined.
    pub fn blocked_at(&self) -> Option<BlockedAt> {
        parse_syscall(str::from_utf8(&self.dir.read("syscall").ok()?).ok()?)
    }
}

/// The line is the call's number and six arguments, or else -1; and then the stack pointer and the program counter.
fn parse_syscall(line: &str) -> Option<BlockedAt> {
    let mut words = line.split_whitespace();
    let number = words.next()?.parse::<i64>().ok()?;
    let values = words.map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let values: Vec<_> = values.collect::<Option<_>>()?;
    let (arguments, &[stack_pointer, program_counter]) = values.split_last_chunk()?;
    // A 32-bit program numbers its calls differently, and cannot be unwound.
    let is_32_bit = stack_pointer | program_counter <= u32::MAX.into();
    let call = u32::try_from(number).ok().zip(arguments.first().copied());
    let registers = UnwindRegisters::at(stack_pointer, program_counter);
    let registers = arguments.try_into().map_or(registers, |arguments| registers.with_syscall_arguments(arguments));
    (!is_32_bit).then_some(BlockedAt { call, registers })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_the_syscall_file_is_read() {
        let in_call = parse_syscall("202 0x7f10 0x80 0x0 0x0 0x0 0x0 0x7ffd00000010 0x401000\n").unwrap();
        assert_eq!(in_call.call, Some((202, 0x7f10)));
        assert_eq!(in_call.registers.get(UnwindRegisters::PROGRAM_COUNTER), Some(0x401000));
        assert_eq!(parse_syscall("-1 0x7ffd00000010 0x401000\n").unwrap().call, None);
        for line in ["running\n", "", "3 0x0 0x0 0x0 0x0 0x0 0x0 0xffd00010 0xf7f01000\n", "-1 0x0 0x0\n"] {
            assert!(parse_syscall(line).is_none(), "{line}");
        }
    }
}
