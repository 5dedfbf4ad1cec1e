//! The chunks of a thread's data stack. Each is mapped by itself, and what lies next to it is not the interpreter's.

use super::memory::{Fields, Memory, Result, Span, if_valid};

/// More than the deepest stack that is read has, if its frames are of any usual size.
const MAX_CHUNKS: usize = 512;
const MAX_CHUNK_BYTES: u64 = 16 << 20;
/// A chunk begins with the address of the one before it, and its own size.
const HEADER_BYTES: usize = 16;

/// Follows the list only as far as it is asked to.
pub struct Chunks {
    known: Vec<Span>,
    /// 0 at the end of the list.
    next: u64,
}

impl Chunks {
    pub fn new(newest: u64) -> Self {
        Self { known: Vec::new(), next: newest }
    }

    pub fn find(&mut self, memory: &dyn Memory, address: u64) -> Result<Option<Span>> {
        if let Some(&chunk) = self.known.iter().rfind(|chunk| chunk.contains(address)) {
            return Ok(Some(chunk));
        }
        while self.next != 0 && self.known.len() < MAX_CHUNKS {
            let start = std::mem::take(&mut self.next);
            let header = if_valid(memory.bytes(start, HEADER_BYTES))?;
            let Some(header) = header.filter(|header| header.u64_at(8) <= MAX_CHUNK_BYTES) else { break };
            let chunk = Span::new(start, header.u64_at(8) as usize);
            self.known.push(chunk);
            self.next = header.u64_at(0);
            if chunk.contains(address) {
                return Ok(Some(chunk));
            }
        }
        Ok(None)
    }
}
