//! What a thread is doing, from `/proc`, with no stop.

use forkline_formats::Time;
use forkline_formats::model::ThreadState;
use forkline_tracer::proc::{Dir, Schedstat, Status};
use forkline_tracer::{Pid, UnwindRegisters};

use super::cpu_share::{Counts, CpuShare};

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
    last: Option<ThreadState>,
    share: CpuShare,
    /// From when the sample before the last read is to count as queued, if it said on a CPU and was not so to its end.
    pub queued_from: Option<Time>,
    pub inner_tid: u32,
}

impl StateReader {
    pub fn new(tid: Pid) -> Self {
        let inner_tid = tid.as_raw() as u32;
        Self {
            dir: Dir::of(tid),
            schedstat: None,
            last: None,
            share: CpuShare::default(),
            queued_from: None,
            inner_tid,
        }
    }

    /// The thread's CPU time as of the last read.
    pub fn cpu_ns(&self) -> Option<u64> {
        self.schedstat.map(|counts| counts.cpu.as_nanos() as u64)
    }

    pub fn is_running(&self) -> bool {
        self.last.is_some_and(ThreadState::is_running)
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
        self.queued_from = None;
        let schedstat = self.dir.schedstat();
        let Some(status) = self.dir.status().ok().filter(|status| !status.has_exited()) else { return Activity::Gone };
        let has_run = std::mem::replace(&mut self.schedstat, schedstat) != schedstat || schedstat.is_none();
        self.inner_tid = status.inner_pid().map_or(self.inner_tid, |tid| tid.as_raw() as u32);
        let letter = status.state();
        if let Some(schedstat) = schedstat {
            self.queued_from = self.share.advance(now, counts(schedstat, &status), letter == Some('R'));
        }
        let state = match letter {
            Some('R') if schedstat.is_none() || self.share.is_working() => ThreadState::OnCpu,
            Some('R') => ThreadState::Queued,
            Some('D') => ThreadState::Uninterruptible,
            Some('T' | 't') => ThreadState::Stopped,
            _ => ThreadState::Sleeping,
        };
        let is_same = self.last.replace(state) == Some(state);
        if is_same && !has_run && !state.is_running() { Activity::Unchanged(state) } else { Activity::In(state) }
    }

    /// `None` if the thread is running again, or may not be examined.
    pub fn blocked_at(&self) -> Option<BlockedAt> {
        parse_syscall(str::from_utf8(&self.dir.read("syscall").ok()?).ok()?)
    }
}

fn counts(Schedstat { cpu, queued, timeslices }: Schedstat, status: &Status) -> Counts {
    let [sleeps, preemptions] =
        ["voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"].map(|name| status.number(name).unwrap_or(0));
    Counts { cpu_ns: cpu.as_nanos() as u64, queued_ns: queued.as_nanos() as u64, timeslices, sleeps, preemptions }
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
