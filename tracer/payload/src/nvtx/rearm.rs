//! Gives the hooks to a library that called NVTX before an attach, found no tool, and so stopped looking.
//!
//! Each library keeps NVTX's state in a struct of its own, whose symbol is local and often stripped. So it is found by
//! its first fields, which no version has changed.

use core::ops::Range;

use forkline_wire::{Kind, Record, Text};

use super::{CORE, CallbacksTable, Hook, VersionTable};
use crate::elf::Object;
use crate::emit;

const INIT_COMPLETE: usize = 2;
/// Larger data is a table or a GPU's code, and reading it all would hold the thread for too long.
const MAX_SCANNED_BYTES: usize = 32 << 20;

/// The start of `nvtxGlobals_t`.
#[repr(C)]
struct Globals {
    init_state: usize,
    callbacks: CallbacksTable,
    version: VersionTable,
}

const GLOBALS_WORDS: usize = size_of::<Globals>() / size_of::<usize>();

pub fn rearm(object: &Object) {
    let extent = object.extent();
    for data in object.initialised_data().filter(|_| !object.is_payload()) {
        let end = data.end.min(data.start.saturating_add(MAX_SCANNED_BYTES)).saturating_sub(size_of::<Globals>());
        for address in (data.start.next_multiple_of(8)..end).step_by(8) {
            // SAFETY: these words are in the object's data. If they are NVTX's, the table is as its header says.
            if unsafe { is_finished_globals(address, &extent) && give_hooks(&(*(address as *const Globals)).callbacks) }
            {
                emit::news(Record { text: Text::narrow(object.path()), ..Record::new(Kind::Rearmed) });
            }
        }
    }
}

/// # Safety
/// A struct's worth of words at `address` is readable.
#[inline(always)]
unsafe fn is_finished_globals(address: usize, object: &Range<usize>) -> bool {
    // SAFETY: the caller's promise. Other threads may be writing to what is not NVTX's.
    let word = |index: usize| unsafe { (address as *const usize).add(index).read_volatile() };
    const { assert!(GLOBALS_WORDS == 6) };
    word(0) == INIT_COMPLETE
        && [word(1), word(3)] == [size_of::<CallbacksTable>(), size_of::<VersionTable>()]
        && (2..=3).contains(&word(4))
        && [word(2), word(5)].iter().all(|function| object.contains(function))
}

/// Returns whether it had no tool's. Another tool's hooks are left to it.
///
/// # Safety
/// The table is NVTX's.
unsafe fn give_hooks(callbacks: &CallbacksTable) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        let is_ours = |hook: Hook| super::CORE_HOOKS.iter().any(|&(_, ours)| ours == hook);
        let hooks =
            || callbacks.slots(CORE).iter().filter_map(|slot| slot.as_ref().copied()).filter(|it| !it.is_null());
        if hooks().next().is_some() {
            if hooks().any(is_ours) {
                super::note_use();
            }
            return false;
        }
        super::note_use();
        callbacks.install_hooks();
    }
    true
}
