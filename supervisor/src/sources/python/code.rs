//! One code object: its names, its lines, and how to tell that it is still the one at its address.

use std::ops::Range;
use std::sync::Arc;

use forkline_formats::model::{CodeOrigin, Frame, Language, text};
use rustc_hash::FxHashMap;

use super::layout::Layout;
use super::lines::Lines;
use super::memory::{Copies, Fields, Memory, ReadError, Result, Span, if_valid};
use super::objects::Objects;
use super::paths;
use super::runtime::Runtime;

const MAX_NAME_CHARS: usize = 256;
const MAX_LINE_TABLE_BYTES: u64 = 4 << 20;
/// Returns are looked for in this much bytecode. Missing one costs only a check on a frame that has just returned.
const MAX_SEARCHED_BYTES: usize = 16 << 10;
/// What a [`Code`] takes besides its tables.
const ROUGH_FIXED_BYTES: usize = 1024;
/// `CO_GENERATOR`, `CO_COROUTINE` and `CO_ASYNC_GENERATOR`.
const GENERATOR_FLAGS: u32 = 0x20 | 0x80 | 0x200;

/// The fields of a code object that never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Header {
    object_type: u64,
    flags: u32,
    first_line: u32,
    file: u64,
    name: u64,
    line_table: u64,
    version: u32,
    /// These are 0 before 3.11.
    bytecode_len: u64,
    first_traceable: u32,
    frame_words: u64,
}

impl Header {
    fn parse(layout: &Layout, bytes: &[u8]) -> Self {
        let (code, inline) = (&layout.code, layout.code.inline);
        let count = |offset| u64::from(bytes.u32_at(offset));
        Self {
            object_type: layout.type_of(bytes),
            flags: bytes.u32_at(code.flags),
            first_line: bytes.u32_at(code.first_line),
            file: bytes.u64_at(code.file),
            name: bytes.u64_at(code.name),
            line_table: bytes.u64_at(code.line_table),
            version: code.version.map_or(0, |offset| bytes.u32_at(offset)),
            bytecode_len: inline.map_or(0, |_| 2 * count(layout.object_size)),
            first_traceable: inline.map_or(0, |inline| bytes.u32_at(inline.first_traceable).saturating_mul(2)),
            frame_words: inline.map_or(0, |inline| count(inline.stack_size) + count(inline.locals_count)),
        }
    }
}

pub struct Code {
    /// No other code of the process has had it, though one may have had the address.
    pub id: u64,
    address: u64,
    header: Header,
    /// What else must be unchanged. A new code object can get the addresses of an old one and of its strings too.
    contents: Vec<(Span, Vec<u8>)>,
    function: String,
    file: String,
    origin: CodeOrigin,
    lines: Lines,
    short_name: u64,
    /// The addresses of its names and constants, in order.
    references: Vec<u64>,
    /// The offsets of the instructions that return, in order.
    returns: Vec<u32>,
    /// The address of each thread's own copy of the bytecode, by its index.
    thread_copies: FxHashMap<u32, u64>,
    frames: FxHashMap<u32, Arc<Frame>>,
}

impl Code {
    pub fn read(
        memory: &dyn Memory,
        runtime: &Runtime,
        address: u64,
        id: u64,
        shorten: impl FnOnce(&[u8]) -> String,
    ) -> Result<Self> {
        let layout = &runtime.layout;
        let header = Header::parse(layout, &memory.bytes(address, layout.code.size())?);
        if header.object_type != runtime.code_type {
            return Err(ReadError::Invalid);
        }
        let objects = Objects { memory, layout };
        let (name, file) = (objects.string(header.name)?, objects.string(header.file)?);
        let table = objects.bytes(header.line_table, MAX_LINE_TABLE_BYTES)?;
        // The strings were this code's only if it is still there after them.
        let searched = (header.bytecode_len as usize).min(MAX_SEARCHED_BYTES);
        let object = memory.bytes(address, layout.code.size() + searched)?;
        if Header::parse(layout, &object) != header || is_freed(layout, &object) {
            return Err(ReadError::Invalid);
        }
        let opcodes = (0..).step_by(2).zip(object[layout.code.size()..].iter().step_by(2));
        let returns = opcodes.filter(|(_, opcode)| layout.return_opcodes().contains(opcode));
        let lines = Lines::decode(layout.version, &table.value, header.first_line);
        let mut references = Vec::new();
        for offset in [layout.code.constants, layout.code.constants + 8] {
            references.extend(if_valid(objects.tuple_items(object.u64_at(offset)))?.unwrap_or_default());
        }
        references.sort_unstable();
        let mut contents = Vec::new();
        if header.version == 0 {
            contents.extend(name.sources.into_iter().chain(file.sources));
            // Code with the same name, file and first line has other lines only if it is made from a string.
            if file.value.starts_with(b"<") && !file.value.starts_with(b"<frozen ") {
                contents.extend(table.sources);
            }
        }
        Ok(Self {
            id,
            address,
            header,
            contents,
            function: text::shorten(&text::from_bytes(&name.value), MAX_NAME_CHARS).into_owned(),
            origin: paths::origin(&file.value, name.value == b"<module>"),
            file: text::shorten(&shorten(&file.value), MAX_NAME_CHARS).into_owned(),
            lines,
            short_name: object.u64_at(layout.code.short_name),
            references,
            returns: returns.map(|(offset, _)| offset).collect(),
            thread_copies: FxHashMap::default(),
            frames: FxHashMap::default(),
        })
    }

    /// The memory that [`Self::is_current`] needs.
    pub fn spans(&self, layout: &Layout) -> impl Iterator<Item = Span> {
        self.contents.iter().map(|&(span, _)| span).chain([Span::new(self.address, layout.code.size())])
    }

    pub fn is_current(&self, layout: &Layout, copies: &Copies) -> bool {
        let object = copies.find(Span::new(self.address, layout.code.size()));
        object.is_some_and(|object| Header::parse(layout, object) == self.header)
            && self.contents.iter().all(|(span, bytes)| copies.find(*span) == Some(bytes))
    }

    /// About how much of the supervisor's memory it takes.
    pub fn weight(&self) -> usize {
        let contents: usize = self.contents.iter().map(|(span, _)| span.len).sum();
        ROUGH_FIXED_BYTES + contents + 8 * (self.lines.len() + self.references.len()) + 4 * self.returns.len()
    }

    /// Whether its source has the other's name or definition. Names are interned, so their addresses can be compared.
    pub fn refers_to(&self, other: &Self) -> bool {
        [other.short_name, other.address].iter().any(|address| self.references.binary_search(address).is_ok())
    }

    pub fn is_generator(&self) -> bool {
        self.header.flags & GENERATOR_FLAGS != 0
    }

    /// The bytes that follow the header of its frame on the data stack.
    pub fn locals_size(&self) -> u64 {
        8 * self.header.frame_words
    }

    /// Whether the address is in the code object's own bytecode.
    pub fn has_instruction(&self, layout: &Layout, address: u64) -> bool {
        address.wrapping_sub(self.address) < layout.code.size() as u64 + self.header.bytecode_len
    }

    /// The offset in bytes of a frame's instruction, or `None` if that is not in this code. It is negative in a frame
    /// that has not begun.
    pub fn offset_of(&mut self, memory: &dyn Memory, layout: &Layout, instruction: u64, copy: u32) -> Option<i32> {
        let Some(inline) = layout.code.inline else {
            let index = instruction as i32;
            return if layout.version == (3, 10) { index.checked_mul(2) } else { Some(index) };
        };
        let len = self.header.bytecode_len as i64;
        let from = |start: u64| i32::try_from(instruction.wrapping_sub(start) as i64).ok();
        let within = |start: u64| from(start).filter(|&offset| (-2..len).contains(&offset.into()));
        let own = within(self.address.wrapping_add(inline.bytecode as u64));
        if own.is_some() || copy == 0 {
            return own;
        }
        if let Some(offset) = self.thread_copies.get(&copy).copied().and_then(within) {
            return Some(offset);
        }
        let array = memory.word(self.address, inline.thread_copies?).ok()?;
        let start = memory.word(array, 8 + 8 * copy as usize).ok()?;
        let offset = within(start)?;
        self.thread_copies.insert(copy, start);
        Some(offset)
    }

    /// Whether a frame at `offset` is past its set-up, as Python's own tracebacks require. The shim that 3.13 puts
    /// below an `__init__` never is.
    pub fn has_begun(&self, offset: i32) -> bool {
        self.header.bytecode_len == 0 || i64::from(offset) >= self.header.first_traceable.into()
    }

    pub fn is_shim(&self) -> bool {
        self.header.bytecode_len > 0 && u64::from(self.header.first_traceable) >= self.header.bytecode_len
    }

    pub fn is_return(&self, offset: i32) -> bool {
        self.returns.binary_search(&(offset as u32)).is_ok()
    }

    pub fn frame_at(&mut self, offset: i32) -> Arc<Frame> {
        let first_line = self.header.first_line;
        // The first instruction of a module is on line 0.
        let line = u32::try_from(offset).map(|offset| self.lines.at(offset)).ok().filter(|&line| line > 0);
        let line = line.unwrap_or(first_line);
        let frame = self.frames.entry(line).or_insert_with(|| {
            let (function, file) = (self.function.clone(), self.file.clone());
            Arc::new(Frame {
                language: Language::Python,
                origin: self.origin,
                function,
                module: String::new(),
                file,
                first_line,
                line,
            })
        });
        frame.clone()
    }
}

/// The allocator keeps a link, or null, where a freed object had its reference count.
fn is_freed(layout: &Layout, object: &[u8]) -> bool {
    /// Too large for a count, and within user space.
    const HEAP_ADDRESSES: Range<u64> = 1 << 40..1 << 47;
    let count = object.u64_at(0);
    !layout.is_free_threaded() && (count == 0 || HEAP_ADDRESSES.contains(&count))
}
