//! The code and the stack that one unwind reads from a running process.
//!
//! A read faults pages in, as the program's own would. So a stack is read ahead only within its own mapping.

use std::ops::Range;

use forkline_tracer::machine_code::Code;

use super::maps::WritableRanges;
use crate::sources::process_memory::{PAGE, Process};

const CODE_BLOCK_BYTES: u64 = 2 << 10;
const STACK_BLOCK_BYTES: u64 = 16 << 10;
const BLOCK_ALIGNMENT: u64 = 1 << 10;
/// A block of code serves a read if it has this much from there on, which covers any instruction and the restart
/// trampoline.
const LOOKAHEAD_BYTES: u64 = 128;
const MAX_BLOCKS: usize = 16;
const WORD: u64 = 8;

struct Blocks {
    /// `None` once the program is gone.
    process: Option<Process>,
    /// Each with the addresses that were asked for, of which it may have only the first.
    read: Vec<(Range<u64>, Vec<u8>)>,
}

impl Blocks {
    /// The bytes from `address` on, out of a block that spans `len` of them, or else out of a new one up to `end`.
    fn at(&mut self, address: u64, len: u64, end: u64) -> Option<&[u8]> {
        let wanted_end = address.checked_add(len)?;
        let known = self.read.iter().rposition(|(block, _)| block.start <= address && wanted_end <= block.end);
        let index = known.or_else(|| self.add(block_start(address)..end))?;
        let (block, bytes) = &self.read[index];
        bytes.get((address - block.start) as usize..).filter(|rest| !rest.is_empty())
    }

    fn add(&mut self, block: Range<u64>) -> Option<usize> {
        let bytes = self.process?.read_up_to(block.start, block.end.checked_sub(block.start)? as usize).ok()?;
        if self.read.len() == MAX_BLOCKS {
            self.read.remove(0);
        }
        self.read.push((block, bytes));
        Some(self.read.len() - 1)
    }
}

/// A process's code, and the data that its instructions refer to.
pub struct LiveMemory {
    blocks: Blocks,
    has_failed: bool,
}

impl LiveMemory {
    pub fn for_code(process: Option<Process>) -> Self {
        Self { blocks: Blocks { process, read: Vec::new() }, has_failed: false }
    }

    pub fn word(&mut self, address: u64) -> Option<u64> {
        first_word(self.at(address))
    }

    /// Returns `None` if a read failed in `analyse`, whose result may then say nothing about the code. That includes an
    /// unmapped address: this process may have unloaded a library that others still have.
    pub fn if_readable<T>(&mut self, analyse: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.has_failed = false;
        let result = analyse(self);
        (!self.has_failed).then_some(result)
    }
}

impl Code for LiveMemory {
    fn at(&mut self, address: u64) -> &[u8] {
        let bytes = self.blocks.at(address, LOOKAHEAD_BYTES, block_start(address).saturating_add(CODE_BLOCK_BYTES));
        self.has_failed |= bytes.is_none();
        bytes.unwrap_or_default()
    }
}

/// A thread's stack: a copy of its inner end, and live memory for the rest.
pub struct StackMemory<'a> {
    start: u64,
    copy: &'a [u8],
    live: Blocks,
    writable: &'a WritableRanges,
    /// The mapping that holds `start`. A new thread's may not be known yet.
    mapping: Option<Range<u64>>,
    /// Whether a word above the copy has been asked for.
    pub is_outgrown: bool,
}

impl<'a> StackMemory<'a> {
    pub fn new(process: Option<Process>, writable: &'a WritableRanges, start: u64, copy: &'a [u8]) -> Self {
        let live = Blocks { process, read: Vec::new() };
        Self { start, copy, live, writable, mapping: writable.find(start), is_outgrown: false }
    }

    pub fn word(&mut self, address: u64) -> Option<u64> {
        self.copied_word(address).or_else(|| {
            self.is_outgrown |= !self.copy.is_empty() && address > self.start;
            self.live_word(address)
        })
    }

    /// For an address that is a guess, and so must not lead off the stack that `stack_pointer` is in. If the mapping of
    /// that is unknown, only its page is.
    pub fn guessed_word(&mut self, address: u64, stack_pointer: u64) -> Option<u64> {
        self.copied_word(address).or_else(|| {
            let page = stack_pointer - stack_pointer % PAGE;
            let stack = self.writable.find(stack_pointer).unwrap_or(page..page.saturating_add(PAGE));
            if stack.start <= address && address.checked_add(WORD)? <= stack.end { self.word(address) } else { None }
        })
    }

    /// The word as it is now, even if the copy has it.
    pub fn live_word(&mut self, address: u64) -> Option<u64> {
        let page_end = address.checked_add(WORD)?.checked_next_multiple_of(PAGE)?;
        let end = match &self.mapping {
            Some(mapping) if mapping.contains(&address) => mapping.end.min(address.saturating_add(STACK_BLOCK_BYTES)),
            _ => page_end,
        };
        first_word(self.live.at(address, WORD, end)?)
    }

    /// Whether the word may have changed since the sample was taken.
    pub fn is_past_copy(&self, address: u64) -> bool {
        !self.copy.is_empty() && self.copied_word(address).is_none()
    }

    fn copied_word(&self, address: u64) -> Option<u64> {
        first_word(self.copy.get(usize::try_from(address.checked_sub(self.start)?).ok()?..)?)
    }
}

fn block_start(address: u64) -> u64 {
    address - address % BLOCK_ALIGNMENT
}

fn first_word(bytes: &[u8]) -> Option<u64> {
    bytes.first_chunk().copied().map(u64::from_ne_bytes)
}
