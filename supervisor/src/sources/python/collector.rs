//! Whether a thread is running the garbage collector.
//!
//! The collector's flag is one for the whole interpreter, so the thread is told by its holding the GIL and staying at
//! one instruction. A build with no GIL gives no answer.

use super::frame::Position;
use super::layout::Gil;
use super::memory::{Fields, Memory, Result};
use super::runtime::Runtime;
use super::threads::ThreadState;

/// In `_gil_runtime_state`.
const LAST_HOLDER: usize = 8;
const LOCKED: usize = 16;
/// In `_gc_runtime_state`, from 3.8 to 3.12. `generation0` points to `generations`, which proves the layout.
const GENERATIONS: u64 = 24;
const GENERATION0: usize = 96;
/// The size of `generation_stats`, which lies just before `collecting` until 3.14 and changes with each collection.
const STATS_BYTES: usize = 72;

#[derive(Default)]
pub struct CollectorWatch {
    /// The statistics during a collection whose finalizer has run Python or released the GIL. Until that collection
    /// ends, the GIL's holder may be any thread. Samples may never fall between it and the next.
    in_finalizers: Option<Vec<u8>>,
}

impl CollectorWatch {
    /// `position` is where the thread's stack has just been read.
    pub fn is_collecting(
        &mut self,
        memory: &dyn Memory,
        runtime: &Runtime,
        thread: &ThreadState,
        position: Option<Position>,
    ) -> Result<bool> {
        let Some(collector) = runtime.layout.collector else { return Ok(false) };
        let interpreter = thread.identity.interpreter;
        let base = if collector.is_in_runtime { runtime.address } else { interpreter };
        let address = base.wrapping_add(collector.offset as u64);
        let state = memory.bytes(address, collector.size())?;
        let is_genuine =
            runtime.layout.version >= (3, 13) || state.u64_at(GENERATION0) == address.wrapping_add(GENERATIONS);
        if !is_genuine || state.u32_at(collector.collecting) != 1 {
            self.in_finalizers = None;
            return Ok(false);
        }
        let holder = gil_holder(memory, runtime, interpreter)?;
        if holder.is_some_and(|holder| holder != thread.address) {
            return Ok(false);
        }
        let position = position.filter(|position| holder.is_some() && position.is_current(memory, &runtime.layout));
        if let Some(frame) = collector.frame {
            return Ok(position.is_some_and(|position| position.frame == state.u64_at(frame)));
        }
        let stats = &state[collector.collecting.saturating_sub(STATS_BYTES)..collector.collecting];
        if position.is_none() {
            self.in_finalizers = Some(stats.to_vec());
        }
        Ok(self.in_finalizers.as_deref() != Some(stats))
    }
}

/// The address of the thread state that holds the interpreter's GIL, if one does.
pub fn gil_holder(memory: &dyn Memory, runtime: &Runtime, interpreter: u64) -> Result<Option<u64>> {
    let gil = match runtime.layout.gil {
        _ if runtime.layout.is_free_threaded() => return Ok(None),
        Gil::Unknown => return Ok(None),
        Gil::InRuntime(offset) => runtime.address.wrapping_add(offset as u64),
        Gil::BehindInterpreter(offset) => memory.word(interpreter, offset)?,
    };
    let gil = memory.bytes(gil, LOCKED + 4)?;
    Ok((gil.u32_at(LOCKED) == 1).then(|| gil.u64_at(LAST_HOLDER)))
}
