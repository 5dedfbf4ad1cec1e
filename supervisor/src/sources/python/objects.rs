//! Python's strings, bytes and integers.

use super::layout::Layout;
use super::memory::{Fields, Memory, ReadError, Result, Span};

/// Longer strings are cut. It is the longest path that Linux takes.
const MAX_CHARS: u64 = 4096;
const MAX_ITEMS: u64 = 512;
/// Most objects fit in a first read of this many bytes.
const FIRST_READ: usize = 256;

/// An object's value, and the memory from which it was decoded.
pub struct Decoded {
    pub value: Vec<u8>,
    /// The length, and the characters. While these hold the same bytes, the value is the same.
    pub sources: [(Span, Vec<u8>); 2],
}

#[derive(Clone, Copy)]
pub struct Objects<'a> {
    pub memory: &'a dyn Memory,
    pub layout: &'a Layout,
}

/// Where a string's characters are, and how wide.
struct Characters {
    /// In the object.
    offset: usize,
    /// Whether only a pointer to them is at `offset`, as in an instance of a subclass.
    is_indirect: bool,
    width: usize,
}

impl Objects<'_> {
    /// The address of the object's type.
    pub fn type_of(&self, address: u64) -> Result<u64> {
        self.memory.word(address, self.layout.object_size - 8)
    }

    /// A `str` as UTF-8. What `surrogateescape` made of other bytes becomes those bytes again.
    pub fn string(&self, address: u64) -> Result<Decoded> {
        if self.layout.version.0 == 2 {
            return self.bytes(address, MAX_CHARS);
        }
        let head = self.memory.bytes_up_to(address, FIRST_READ)?;
        let Characters { offset, is_indirect, width } = self.characters(&head).ok_or(ReadError::Invalid)?;
        let start = if is_indirect { head.u64_at(offset) } else { address.wrapping_add(offset as u64) };
        let count = head.u64_at(self.layout.object_size).min(MAX_CHARS) as usize;
        let mut decoded = self.content(address, &head, Span::new(start, count * width))?;
        decoded.value = to_utf8(&decoded.value, width);
        Ok(decoded)
    }

    /// The bytes at the start of a string that [`Self::is_ascii_string`] needs.
    pub fn ascii_string_size(&self, text: &str) -> usize {
        self.ascii_header_size() + text.len()
    }

    pub fn is_ascii_string(&self, head: &[u8], text: &str) -> bool {
        head.u64_at(self.layout.object_size) == text.len() as u64
            && self.characters(head).is_some_and(|found| head.get(found.offset..) == Some(text.as_bytes()))
    }

    /// Up to `max_len` bytes of a `bytes`.
    pub fn bytes(&self, address: u64, max_len: u64) -> Result<Decoded> {
        let head = self.memory.bytes_up_to(address, FIRST_READ)?;
        let offset = self.layout.object_size + if self.layout.version.0 == 2 { 20 } else { 16 };
        let len = head.u64_at(self.layout.object_size).min(max_len) as usize;
        self.content(address, &head, Span::new(address.wrapping_add(offset as u64), len))
    }

    /// The addresses of a tuple's first items.
    pub fn tuple_items(&self, address: u64) -> Result<Vec<u64>> {
        let count = self.memory.word(address, self.layout.object_size)?.min(MAX_ITEMS) as usize;
        // 3.14 put a hash before them.
        let offset = self.layout.object_size + if self.layout.version >= (3, 14) { 16 } else { 8 };
        let items = self.memory.bytes(address.wrapping_add(offset as u64), 8 * count)?;
        Ok(items.chunks(8).map(|item| item.u64_at(0)).collect())
    }

    /// The low 64 bits of an `int`'s magnitude.
    pub fn unsigned(&self, address: u64) -> Result<u64> {
        let at = self.layout.object_size;
        let object = self.memory.bytes_up_to(address, at + 20)?;
        let count = if self.layout.version >= (3, 12) { object.u64_at(at) >> 3 } else { object.u64_at(at) };
        let digit = |index: usize| u64::from(object.u32_at(at + 8 + 4 * index)) << (30 * index);
        Ok((0..count.min(3) as usize).map(digit).fold(0, |sum, digit| sum | digit))
    }

    fn content(&self, address: u64, head: &[u8], span: Span) -> Result<Decoded> {
        let at = self.layout.object_size;
        let length = head.get(at..at + 8).ok_or(ReadError::Invalid)?.to_vec();
        let in_head = head.get(span.start.wrapping_sub(address) as usize..).and_then(|rest| rest.get(..span.len));
        let value = in_head.map_or_else(|| self.memory.bytes(span.start, span.len), |bytes| Ok(bytes.to_vec()))?;
        let sources = [(Span::new(address.wrapping_add(at as u64), 8), length), (span, value.clone())];
        Ok(Decoded { value, sources })
    }

    fn ascii_header_size(&self) -> usize {
        self.layout.object_size + if self.layout.version >= (3, 12) { 24 } else { 32 }
    }

    fn characters(&self, head: &[u8]) -> Option<Characters> {
        // The flags follow `interned`, which free-threaded 3.14 widened to a byte.
        let interned_bits = if self.layout.is_free_threaded() && self.layout.version >= (3, 14) { 8 } else { 2 };
        let state = head.u32_at(self.layout.object_size + 16) >> interned_bits;
        let (width, is_compact, is_ascii) = (state as usize & 7, state & 8 != 0, state & 16 != 0);
        let more_fields = match (is_compact && is_ascii, self.layout.version >= (3, 12)) {
            (true, _) => 0,
            (false, true) => 16,
            (false, false) => 24,
        };
        let offset = self.ascii_header_size() + more_fields;
        matches!(width, 1 | 2 | 4).then_some(Characters { offset, is_indirect: !is_compact, width })
    }
}

fn to_utf8(units: &[u8], width: usize) -> Vec<u8> {
    let mut text = Vec::with_capacity(units.len());
    for unit in units.chunks(width) {
        match unit.iter().rev().fold(0, |point, &byte| point << 8 | u32::from(byte)) {
            escaped @ 0xdc80..=0xdcff => text.push(escaped as u8),
            point => {
                let character = char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER);
                text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
    }
    text
}
