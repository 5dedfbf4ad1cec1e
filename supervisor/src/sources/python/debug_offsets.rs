//! The layout of Python 3.13 and later, from the `_Py_DebugOffsets` at the start of `_PyRuntime`.
//!
//! The table is a list of words, in sections that each begin with the size of a struct. Each minor version has its own
//! order, and leaves out a few fields that are needed here, so an unknown version cannot be read.

use super::layout::{
    CodeLayout, CollectorLayout, FrameLayout, Gil, InlineCode, InterpreterLayout, Layout, Liveness, ThreadLayout,
    Version,
};
use super::memory::Fields;

/// Enough for the sections that are read.
pub const TABLE_BYTES: usize = 1024;
const COOKIE: [u8; 8] = *b"xdebugpy";
const MAX_STRUCT_BYTES: u64 = 16 << 20;
/// The most that is copied of one thread state, frame or code object.
const MAX_COPIED_BYTES: usize = 1024;

/// The index of the word at which each section begins.
struct Sections {
    thread: usize,
    frame: usize,
    code: usize,
    object: usize,
    collector: usize,
}

const RUNTIME: usize = 3;
const INTERPRETER: usize = 6;

impl Sections {
    fn of(version: Version) -> Option<Self> {
        match version {
            (3, 13) => Some(Self { thread: 19, frame: 28, code: 34, object: 44, collector: 71 }),
            (3, 14) => Some(Self { thread: 22, frame: 31, code: 39, object: 50, collector: 81 }),
            (3, 15) => Some(Self { thread: 22, frame: 39, code: 47, object: 58, collector: 94 }),
            _ => None,
        }
    }
}

struct Table<'a>(&'a [u8]);

impl Table<'_> {
    fn word(&self, index: usize) -> u64 {
        self.0.u64_at(8 * index)
    }

    /// An offset, which must lie within its struct.
    fn field(&self, section: usize, index: usize) -> Option<usize> {
        let (size, offset) = (self.word(section), self.word(section + index));
        (offset < size && size <= MAX_STRUCT_BYTES).then_some(offset as usize)
    }
}

pub fn is_known(version: Version) -> bool {
    Sections::of(version).is_some()
}

/// `None` unless the table is one of `hex_version`, which is the value of `Py_Version`, and makes sense.
pub fn parse(bytes: &[u8], hex_version: u64) -> Option<Layout> {
    let (table, version) = (Table(bytes), ((hex_version >> 24) as u8, (hex_version >> 16) as u8));
    let sections = Sections::of(version)?;
    // The cookie is written when the runtime starts. The rest is there from the beginning.
    let has_cookie = [COOKIE, [0; 8]].contains(&bytes.array_at(0));
    let is_free_threaded = table.word(2) == 1;
    let object_size = if is_free_threaded { 32 } else { 16 };
    let has_object = table.word(sections.object) == object_size as u64;
    if !has_cookie || table.word(1) != hex_version || !has_object || table.field(sections.object, 1)? != object_size - 8
    {
        return None;
    }
    let has_thread_copies = is_free_threaded && version >= (3, 14);
    // 3.14 added `threads_main` after `threads_head`.
    let shift = usize::from(version >= (3, 14));
    let layout = Layout {
        version,
        object_size,
        interpreters_head: table.field(RUNTIME, 2)?,
        gil: Gil::BehindInterpreter(table.field(INTERPRETER, 8 + shift)?),
        collector: collector(&table, sections.collector, version).filter(|_| !is_free_threaded),
        interpreter: InterpreterLayout {
            next: table.field(INTERPRETER, 2)?,
            threads_head: table.field(INTERPRETER, 3)?,
            modules: table.field(INTERPRETER, 5 + shift)?,
        },
        thread: thread(&table, sections.thread, version)?,
        frame: frame(&table, sections.frame, version, has_thread_copies)?,
        code: code(&table, sections.code, version, has_thread_copies)?,
        // The section for heap types follows those for objects and for types.
        cached_keys: if version >= (3, 15) { table.field(sections.object + 8, 1)? } else { 864 + object_size },
    };
    let sizes = [layout.thread.size(), layout.frame.size, layout.code.size()];
    sizes.iter().all(|size| (8..=MAX_COPIED_BYTES).contains(size)).then_some(layout)
}

fn collector(table: &Table, section: usize, version: Version) -> Option<CollectorLayout> {
    let layout = CollectorLayout {
        is_in_runtime: false,
        offset: table.field(INTERPRETER, 4 + usize::from(version >= (3, 14)))?,
        collecting: table.field(section, 1)?,
        frame: if version >= (3, 15) { Some(table.field(section, 2)?) } else { None },
    };
    (layout.size() <= MAX_COPIED_BYTES).then_some(layout)
}

fn thread(table: &Table, section: usize, version: Version) -> Option<ThreadLayout> {
    // 3.15 added three fields after `current_frame`.
    let shift = if version >= (3, 15) { 3 } else { 0 };
    let datastack_chunk = table.field(section, 7 + shift)?;
    Some(ThreadLayout {
        next: table.field(section, 2)?,
        interpreter: table.field(section, 3)?,
        thread_id: table.field(section, 5 + shift)?,
        native_thread_id: Some(table.field(section, 6 + shift)?),
        unique_id: Some(datastack_chunk.checked_sub(8)?),
        current_frame: table.field(section, 4)?,
        is_frame_in_cframe: false,
        cframe: None,
        previous_cframe: 0,
        exc_info: None,
        datastack_chunk: Some(datastack_chunk),
    })
}

fn frame(table: &Table, section: usize, version: Version, has_thread_copies: bool) -> Option<FrameLayout> {
    let instruction = table.field(section, 3)?;
    Some(FrameLayout {
        size: table.field(section, 4)?,
        previous: table.field(section, 1)?,
        code: table.field(section, 2)?,
        instruction,
        liveness: if version == (3, 13) { Liveness::StackTop(instruction + 8) } else { Liveness::HasCode },
        owner: Some(table.field(section, 5)?),
        is_entry: None,
        bytecode_index: if has_thread_copies { Some(table.field(section, 7)?) } else { None },
    })
}

fn code(table: &Table, section: usize, version: Version, has_thread_copies: bool) -> Option<CodeLayout> {
    let (line_table, first_line) = (table.field(section, 4)?, table.field(section, 5)?);
    // The fields that the table leaves out are found from their neighbours.
    let inline = InlineCode {
        bytecode: table.field(section, 9)?,
        first_traceable: line_table + if version == (3, 13) { 48 } else { 56 },
        stack_size: first_line.checked_sub(4)?,
        locals_count: first_line + 4,
        thread_copies: if has_thread_copies { Some(table.field(section, 10)?) } else { None },
    };
    let flags = table.field(section, 6)?.checked_sub(4)?;
    Some(CodeLayout {
        flags,
        short_name: table.field(section, 2)?,
        constants: flags.checked_sub(24)?,
        first_line,
        file: table.field(section, 1)?,
        name: table.field(section, 3)?,
        line_table,
        version: Some(first_line + 24),
        inline: Some(inline),
    })
}
