//! The thread states of a process's interpreters, by the kernel's id of their threads.
//!
//! A new state goes to the head of its interpreter's list. So an update reads each list only as far as the first state
//! that is known already.

use std::ops::Range;

use forkline_tracer::PTHREAD_TID_OFFSETS;
use rustc_hash::{FxHashMap, FxHashSet};

use super::layout::{GIL_BYTES, Gil, ThreadLayout};
use super::memory::{Fields, Memory, Result, if_valid};
use super::runtime::Runtime;

const MAX_INTERPRETERS: usize = 1024;
const MAX_THREADS: usize = 1 << 16;
/// Linux's `PID_MAX_LIMIT`.
const MAX_TID: u32 = 1 << 22;
/// One update in this many reads the whole lists, to drop ended threads and to find any that a race hid.
const FULL_UPDATE_PERIOD: u32 = 256;

/// What tells a thread state from a later one at its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub interpreter: u64,
    pub pthread: u64,
    unique_id: u64,
}

impl Identity {
    pub fn parse(layout: &ThreadLayout, state: &[u8]) -> Self {
        let unique_id = layout.unique_id.map_or(0, |offset| state.u64_at(offset));
        Self { interpreter: state.u64_at(layout.interpreter), pthread: state.u64_at(layout.thread_id), unique_id }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadState {
    pub address: u64,
    pub identity: Identity,
    pub tid: u32,
}

#[derive(Default)]
pub struct Threads {
    /// Newest first.
    interpreters: Vec<u64>,
    gils: Vec<u64>,
    states: FxHashMap<u64, ThreadState>,
    by_tid: FxHashMap<u32, Vec<ThreadState>>,
    /// States that have not been seen to run code. A thread's parent makes its state, and it fills in its ids later.
    unstarted: FxHashSet<u64>,
    updates: u32,
}

impl Threads {
    /// A forked child has the same GILs, and other threads.
    pub fn in_fork(&self) -> Self {
        Self { gils: self.gils.clone(), ..Self::default() }
    }

    pub fn interpreters(&self) -> &[u64] {
        &self.interpreters
    }

    /// A thread has one for each interpreter that it has entered.
    pub fn of(&self, tid: u32) -> &[ThreadState] {
        self.by_tid.get(&tid).map_or(&[], Vec::as_slice)
    }

    pub fn at(&self, address: u64) -> Option<&ThreadState> {
        self.states.get(&address)
    }

    pub fn addresses_in(&self, interpreter: u64) -> Vec<u64> {
        self.states.values().filter(|state| state.identity.interpreter == interpreter).map(|it| it.address).collect()
    }

    pub fn len(&self) -> usize {
        self.states.len()
    }

    /// The kernel's id of the thread that has this `pthread_t` now.
    pub fn tid_of(&self, memory: &dyn Memory, pthread: u64) -> Option<u32> {
        let in_python = || self.states.values().find(|state| state.identity.pthread == pthread).map(|state| state.tid);
        tid_of(memory, pthread, None).ok().filter(|&tid| tid != 0).or_else(in_python)
    }

    pub fn has(&self, state: &ThreadState) -> bool {
        self.states.get(&state.address) == Some(state)
    }

    pub fn gils(&self, runtime: &Runtime) -> impl Iterator<Item = Range<u64>> {
        let size = GIL_BYTES as u64 + if runtime.layout.is_free_threaded() { 8 } else { 0 };
        let in_runtime = match runtime.layout.gil {
            Gil::InRuntime(offset) => Some(runtime.address.wrapping_add(offset as u64)),
            _ => None,
        };
        in_runtime.into_iter().chain(self.gils.iter().copied()).map(move |gil| gil..gil.saturating_add(size))
    }

    /// Reads what is new in the lists. `head` is the newest interpreter.
    pub fn update(&mut self, memory: &dyn Memory, runtime: &Runtime, head: u64) -> Result<()> {
        if head == 0 || self.updates.is_multiple_of(FULL_UPDATE_PERIOD) || self.states.len() >= MAX_THREADS {
            *self = Self::default();
        }
        self.updates += 1;
        for address in self.unstarted.clone() {
            self.read_state(memory, runtime, address)?;
        }
        self.interpreters.clear();
        self.gils.clear();
        let (layout, mut interpreter, mut visited) = (&runtime.layout, head, FxHashSet::default());
        while interpreter != 0 && self.interpreters.len() < MAX_INTERPRETERS && visited.insert(interpreter) {
            let Some(mut address) = if_valid(memory.word(interpreter, layout.interpreter.threads_head))? else { break };
            self.interpreters.push(interpreter);
            while address != 0 && visited.len() < MAX_THREADS && visited.insert(address) {
                address = self.read_state(memory, runtime, address)?;
            }
            if let Gil::BehindInterpreter(offset) = layout.gil {
                self.gils.extend(if_valid(memory.word(interpreter, offset))?.filter(|&gil| gil != 0));
            }
            interpreter = if_valid(memory.word(interpreter, layout.interpreter.next))?.unwrap_or(0);
        }
        Ok(())
    }

    /// Returns the next state that needs reading, or 0.
    fn read_state(&mut self, memory: &dyn Memory, runtime: &Runtime, address: u64) -> Result<u64> {
        let layout = &runtime.layout.thread;
        let was_started = !self.unstarted.contains(&address);
        let known = self.states.get(&address).copied();
        self.remove(address);
        let Some(bytes) = if_valid(memory.bytes(address, layout.size()))? else { return Ok(0) };
        let identity = Identity::parse(layout, &bytes);
        let in_python = layout.native_thread_id.map(|offset| bytes.u32_at(offset));
        let state = ThreadState { address, identity, tid: tid_of(memory, identity.pthread, in_python)? };
        self.states.insert(address, state);
        self.by_tid.entry(state.tid).or_default().push(state);
        if was_started && known == Some(state) {
            return Ok(0);
        }
        // A state gets its data stack with its first frame.
        if bytes.u64_at(layout.datastack_chunk.unwrap_or(layout.current_frame)) == 0 {
            self.unstarted.insert(address);
        }
        Ok(bytes.u64_at(layout.next))
    }

    pub fn remove(&mut self, address: u64) {
        self.unstarted.remove(&address);
        let Some(state) = self.states.remove(&address) else { return };
        if let Some(states) = self.by_tid.get_mut(&state.tid) {
            states.retain(|other| other.address != address);
        }
    }
}

/// Python has kept the kernel's id since 3.11, but its first releases leave the parent's there after a fork. libc's is
/// always right. The result is 0 for a state that has no thread yet.
fn tid_of(memory: &dyn Memory, pthread: u64, in_python: Option<u32>) -> Result<u32> {
    let size = PTHREAD_TID_OFFSETS.into_iter().fold(0, usize::max) + 4;
    let descriptor = memory.bytes_up_to(pthread, size)?;
    let in_libc = PTHREAD_TID_OFFSETS.map(|offset| descriptor.u32_at(offset));
    let agreed = in_python.filter(|&tid| tid != 0 && in_libc.contains(&tid));
    let plausible = in_libc.into_iter().find(|tid| (1..=MAX_TID).contains(tid));
    Ok(agreed.or(plausible).or(in_python).unwrap_or(0))
}
