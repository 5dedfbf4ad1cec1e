//! Installs the hooks in a library that called NVTX before an attach, found no tool, and so stopped looking.
//!
//! Each library keeps NVTX's state in a struct of its own, whose symbol is local and often stripped. So it is found by
//! its first fields, which no version has changed.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, Release};

use forkline_wire::{Kind, Record, Text};

use super::tables::{self, CORE, CORE_HOOKS, CallbacksTable, Hook, VersionTable};
use crate::interpose::elf::Object;
use crate::runtime::emit;

const INIT_COMPLETE: usize = 2;
const EXTENSION_LOADED: usize = 3;
const SLOT_DISABLED: usize = 1;
/// Larger data is a table or a GPU's code, and reading it all would hold the thread for too long.
const MAX_SCANNED_BYTES: usize = 32 << 20;

/// The start of `nvtxGlobals_t`.
#[repr(C)]
struct Globals {
    init_state: usize,
    callbacks: CallbacksTable,
    version: VersionTable,
}

/// An extension's state, and then its functions.
type ExtensionSlots = [AtomicUsize; 64];

const GLOBALS_WORDS: usize = size_of::<Globals>() / size_of::<usize>();

pub fn install(object: &Object) {
    let (extent, mut is_installed) = (object.extent(), false);
    for [initialised, _] in object.data().filter(|_| !object.is_payload()) {
        for address in candidates(initialised, size_of::<Globals>()) {
            // SAFETY: these words are in the object's data. If they are NVTX's, the table is as its header says.
            is_installed |= unsafe {
                is_initialized_globals(address, &extent) && install_if_unused(&(*(address as *const Globals)).callbacks)
            };
        }
    }
    if is_installed {
        for [_, zeroed] in object.data() {
            for address in candidates(zeroed, size_of::<ExtensionSlots>()) {
                // SAFETY: these words are in the object's data.
                reset_extension(unsafe { &*(address as *const ExtensionSlots) });
            }
        }
        emit::diagnostic(Record { text: Text::narrow(object.path()), ..Record::new(Kind::Rearmed) });
    }
}

/// The addresses in `data` at which a struct of this size might be.
fn candidates(data: Range<usize>, bytes: usize) -> impl Iterator<Item = usize> {
    let end = data.end.min(data.start.saturating_add(MAX_SCANNED_BYTES));
    (data.start.next_multiple_of(8)..end.saturating_sub(bytes - 1)).step_by(8)
}

/// Resets an extension that found no tool, so that it looks again at its next call.
fn reset_extension([state, slots @ ..]: &ExtensionSlots) {
    if state.load(Relaxed) == EXTENSION_LOADED && slots.iter().all(|slot| slot.load(Relaxed) == SLOT_DISABLED) {
        for word in slots.iter().chain([state]) {
            word.store(0, Release);
        }
    }
}

/// # Safety
/// A struct's worth of words at `address` is readable.
#[inline(always)]
unsafe fn is_initialized_globals(address: usize, object: &Range<usize>) -> bool {
    // SAFETY: the words are readable. The reads are volatile, since other threads may be writing to data that is not
    // NVTX's.
    let word = |index: usize| unsafe { (address as *const usize).add(index).read_volatile() };
    const { assert!(GLOBALS_WORDS == 6) };
    // The state; the callbacks' size and function; and the version table's size, NVTX version and function.
    word(0) == INIT_COMPLETE
        && [word(1), word(3)] == [size_of::<CallbacksTable>(), size_of::<VersionTable>()]
        && (2..=3).contains(&word(4))
        && [word(2), word(5)].iter().all(|function| object.contains(function))
}

/// Installs the hooks if the table is empty, and returns whether it was. Another tool's hooks are left alone.
///
/// # Safety
/// The table is NVTX's.
unsafe fn install_if_unused(callbacks: &CallbacksTable) -> bool {
    // SAFETY: the table is NVTX's, so each slot is null or the address of a function pointer.
    unsafe {
        let is_ours = |hook: Hook| CORE_HOOKS.iter().any(|&(_, ours)| ours == hook);
        let hooks =
            || callbacks.slots(CORE).iter().filter_map(|slot| slot.as_ref().copied()).filter(|hook| !hook.is_null());
        if hooks().next().is_some() {
            if hooks().any(is_ours) {
                tables::note_use();
            }
            return false;
        }
        tables::note_use();
        callbacks.install_hooks();
    }
    true
}
