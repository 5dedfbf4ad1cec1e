//! One program in one process.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use forkline_tracer::{Pid, UnwindRegisters};
use rustc_hash::{FxHashMap, FxHashSet};

use super::frame::NativeStack;
use super::mappings::Mappings;
use super::maps::{self, WritableRanges};
use super::memory::{LiveMemory, StackMemory};
use super::modules::Modules;
use super::perf_map::PerfMap;
use super::unwinder::Unwinder;
use crate::sources::process_memory::Process;

/// A refresh costs about 1 µs for each line of `maps`. These keep periodic ones under 1% of a CPU, and those after a
/// stack that broke off under 10%.
const PERIOD_PER_LINE: Duration = Duration::from_micros(200);
const MIN_PERIOD: Duration = Duration::from_millis(25);
/// The period doubles while refreshes find nothing new, up to this many times its shortest.
const MAX_BACKOFF: u32 = 16;
const RETRY_DELAY_PER_LINE: Duration = Duration::from_micros(10);
/// The retry delay doubles likewise.
const MAX_RETRY_BACKOFF: u32 = 8;

pub struct AddressSpace {
    process: Process,
    is_frozen: bool,
    mappings: Mappings,
    writable: WritableRanges,
    schedule: RefreshSchedule,
    /// The return address that each of the payload's call-site stubs holds for good.
    stub_returns: FxHashMap<u64, u64>,
    perf_map: Option<Arc<PerfMap>>,
    unreadable: Vec<String>,
    /// The ids of the modules that have been put in `unreadable`.
    reported: FxHashSet<u64>,
}

#[derive(Clone, Copy, Default)]
struct RefreshSchedule {
    last: Option<Instant>,
    period: Duration,
    /// It doubles while refreshes find nothing new.
    retry_delay: Duration,
}

impl RefreshSchedule {
    fn has_passed(&self, delay: Duration) -> bool {
        self.last.is_none_or(|last| last.elapsed() >= delay)
    }

    /// The period and the retry delay that follow these, after a refresh has read this many lines.
    fn next_delays(&self, lines: u32, has_changed: bool) -> (Duration, Duration) {
        let next = |last: Duration, shortest: Duration, max_backoff: u32| {
            if has_changed { shortest } else { last.saturating_mul(2).clamp(shortest, shortest * max_backoff) }
        };
        (
            next(self.period, MIN_PERIOD.max(PERIOD_PER_LINE * lines), MAX_BACKOFF),
            next(self.retry_delay, RETRY_DELAY_PER_LINE * lines, MAX_RETRY_BACKOFF),
        )
    }
}

impl AddressSpace {
    pub fn new(pid: Pid) -> Self {
        Self {
            process: Process::new(pid),
            is_frozen: false,
            mappings: Mappings::default(),
            writable: WritableRanges::default(),
            schedule: RefreshSchedule::default(),
            stub_returns: FxHashMap::default(),
            perf_map: None,
            unreadable: Vec::new(),
            reported: FxHashSet::default(),
        }
    }

    /// The address space of a child that this process has forked.
    pub fn in_fork(&self, pid: Pid) -> Self {
        let schedule = RefreshSchedule { retry_delay: Duration::ZERO, ..self.schedule };
        Self {
            mappings: self.mappings.clone(),
            writable: self.writable.clone(),
            schedule,
            stub_returns: self.stub_returns.clone(),
            ..Self::new(pid)
        }
    }

    /// That of a process which has the same code at the same addresses, and is to be read only now.
    pub fn for_twin(&self, process: Process, maps: &[u8]) -> Self {
        let schedule = RefreshSchedule { last: Some(Instant::now()), period: Duration::MAX, retry_delay: MIN_PERIOD };
        Self { process, writable: maps::parse(maps).1, schedule, ..self.in_fork(process.pid) }
    }

    /// Reads the mappings and opens their files. On an error it keeps what it had.
    pub fn refresh(&mut self, modules: &mut Modules) -> io::Result<()> {
        self.update_mappings(modules).map(drop)
    }

    /// For when the program has mapped more code, which may be in the place of code that it had.
    pub fn expect_change(&mut self) {
        self.schedule.period = self.schedule.period.min(MIN_PERIOD.max(self.schedule.retry_delay));
    }

    /// For when the program is gone, by an exec or an exit. Its samples can still be unwound from their copies.
    pub fn freeze(&mut self) {
        self.is_frozen = true;
    }

    /// `copy` is the stack from the stack pointer up. If it is empty, the thread must be blocked or stopped.
    pub fn unwind(&mut self, modules: &mut Modules, registers: UnwindRegisters, copy: &[u8]) -> NativeStack {
        if self.schedule.has_passed(self.schedule.period) {
            self.try_update(modules);
        }
        let mut stack = self.walk(modules, registers, copy);
        let is_unmapped = stack.frames.first().is_some_and(|frame| self.mappings.find(frame.pc).is_none());
        if is_unmapped || !stack.is_whole {
            let stack_pointer = registers.get(UnwindRegisters::STACK_POINTER).unwrap_or(0);
            let stack_mapping = self.writable.find(stack_pointer);
            if self.schedule.has_passed(self.schedule.retry_delay)
                && (self.try_update(modules) || self.writable.find(stack_pointer) != stack_mapping)
            {
                stack = self.walk(modules, registers, copy);
            }
        }
        for frame in &mut stack.frames {
            let Some(module) = &frame.module else {
                frame.perf_map = self.mappings.find(frame.address).is_some().then(|| self.perf_map(modules));
                continue;
            };
            module.set_last_user(self.process.tid);
            if let Some(error) = module.error()
                && self.reported.insert(module.id)
            {
                self.unreadable.push(error.to_owned());
            }
        }
        stack
    }

    /// `PATH: error`, once for each module that had frames and could not be read.
    pub fn take_unreadable(&mut self) -> Vec<String> {
        std::mem::take(&mut self.unreadable)
    }

    fn walk(&mut self, modules: &mut Modules, registers: UnwindRegisters, copy: &[u8]) -> NativeStack {
        let live = (!self.is_frozen).then_some(self.process);
        let start = registers.get(UnwindRegisters::STACK_POINTER).unwrap_or(0);
        let unwinder = Unwinder {
            process: self.process,
            is_frozen: self.is_frozen,
            mappings: &self.mappings,
            modules,
            stub_returns: &mut self.stub_returns,
            stack: StackMemory::new(live, &self.writable, start, copy),
            code: LiveMemory::for_code(live),
        };
        unwinder.unwind(registers)
    }

    fn perf_map(&mut self, modules: &Modules) -> Arc<PerfMap> {
        let new = || Arc::new(PerfMap::new(self.process, &modules.perf_map_budget));
        self.perf_map.get_or_insert_with(new).clone()
    }

    /// Returns whether any mapping of code changed.
    fn try_update(&mut self, modules: &mut Modules) -> bool {
        self.update_mappings(modules).unwrap_or_else(|error| {
            log::debug!("cannot read the mappings of {}: {error}", self.process.pid);
            false
        })
    }

    fn update_mappings(&mut self, modules: &mut Modules) -> io::Result<bool> {
        if self.is_frozen {
            return Ok(false);
        }
        let before = self.schedule;
        // This stands if the read fails.
        self.schedule = RefreshSchedule {
            last: Some(Instant::now()),
            period: before.period.max(MIN_PERIOD),
            retry_delay: MIN_PERIOD,
        };
        let maps = self.process.read_maps()?;
        let (regions, writable) = maps::parse(&maps);
        if self.mappings.are_of_another_program(&regions) {
            return Err(io::Error::other("it runs another program now"));
        }
        self.writable = writable;
        let has_changed = self.mappings.update(regions, self.process, modules);
        let lines = memchr::memchr_iter(b'\n', &maps).count() as u32;
        (self.schedule.period, self.schedule.retry_delay) = before.next_delays(lines, has_changed);
        if let Some(perf_map) = &self.perf_map {
            perf_map.open();
        }
        Ok(has_changed)
    }
}
