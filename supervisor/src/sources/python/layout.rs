//! Where CPython keeps what is read here, for each version. Numbers are `offsetof` in that version's headers.
//!
//! The tables end at 3.12. Later versions describe themselves: see `debug_offsets`.

/// The size of `_gil_runtime_state`, whose two mutexes are larger on aarch64. A free-threaded build adds a word.
pub const GIL_BYTES: usize = 128 + 2 * size_of::<libc::pthread_mutex_t>();

/// Major and minor.
pub type Version = (u8, u8);

#[derive(Clone, Debug)]
pub struct Layout {
    pub version: Version,
    /// The size of `PyObject`, whose last field is the type. It is larger in a free-threaded build.
    pub object_size: usize,
    /// In `_PyRuntime`, which 3.7 introduced.
    pub interpreters_head: usize,
    pub gil: Gil,
    /// `None` before 3.8, and in a free-threaded build.
    pub collector: Option<CollectorLayout>,
    pub interpreter: InterpreterLayout,
    pub thread: ThreadLayout,
    pub frame: FrameLayout,
    pub code: CodeLayout,
    /// `PyHeapTypeObject.ht_cached_keys`, from 3.11.
    pub cached_keys: usize,
}

/// Where a `_gil_runtime_state` is.
#[derive(Clone, Copy, Debug)]
pub enum Gil {
    /// In static variables that have no dynamic symbols.
    Unknown,
    InRuntime(usize),
    /// Each interpreter has a pointer to one, at this offset.
    BehindInterpreter(usize),
}

/// Where a `_gc_runtime_state` is, and its fields.
#[derive(Clone, Copy, Debug)]
pub struct CollectorLayout {
    /// It has been in each interpreter since 3.9.
    pub is_in_runtime: bool,
    pub offset: usize,
    pub collecting: usize,
    /// The frame that began the collection, from 3.15.
    pub frame: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct InterpreterLayout {
    pub next: usize,
    pub threads_head: usize,
    pub modules: usize,
}

#[derive(Clone, Debug)]
pub struct ThreadLayout {
    pub next: usize,
    pub interpreter: usize,
    /// The `pthread_t`.
    pub thread_id: usize,
    pub native_thread_id: Option<usize>,
    /// A number that no other thread state of the interpreter has had.
    pub unique_id: Option<usize>,
    /// In the thread state, or in the `cframe` if `is_frame_in_cframe`.
    pub current_frame: usize,
    pub is_frame_in_cframe: bool,
    pub cframe: Option<usize>,
    /// In the `cframe`.
    pub previous_cframe: usize,
    /// It points into the generator that is running, if one is. Only needed where the frame is in the `cframe`.
    pub exc_info: Option<usize>,
    /// `datastack_top` and `datastack_limit` follow it.
    pub datastack_chunk: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct FrameLayout {
    /// The bytes that hold all of the fields below. From 3.11 the locals begin here.
    pub size: usize,
    pub previous: usize,
    pub code: usize,
    /// An index before 3.11, and a pointer since.
    pub instruction: usize,
    pub liveness: Liveness,
    pub owner: Option<usize>,
    /// Only 3.11 has this flag. Later versions link a shim frame in.
    pub is_entry: Option<usize>,
    /// Which thread's copy of the bytecode the frame runs, in free-threaded 3.14 and later.
    pub bytecode_index: Option<usize>,
}

/// How a frame shows that it has not returned.
#[derive(Clone, Copy, Debug)]
pub enum Liveness {
    /// `f_stacktop` is null.
    NullPointer(usize),
    /// `f_executing` or `f_state` has this value.
    Byte(usize, u8),
    /// `stacktop` is -1, but only in the innermost frame of each call of the eval function.
    StackTop(usize),
    /// The reference to the code is cleared when the frame is popped.
    HasCode,
}

#[derive(Clone, Debug)]
pub struct CodeLayout {
    pub flags: usize,
    pub first_line: usize,
    pub file: usize,
    /// The qualified name, from 3.11.
    pub name: usize,
    /// `co_name`, which is what callers write.
    pub short_name: usize,
    /// `co_names` follows it.
    pub constants: usize,
    pub line_table: usize,
    /// A number that differs between code objects, from 3.12.
    pub version: Option<usize>,
    pub inline: Option<InlineCode>,
}

/// From 3.11 the bytecode is at the end of the code object.
#[derive(Clone, Copy, Debug)]
pub struct InlineCode {
    pub bytecode: usize,
    pub first_traceable: usize,
    pub stack_size: usize,
    pub locals_count: usize,
    /// `co_tlbc`, in free-threaded 3.14 and later.
    pub thread_copies: Option<usize>,
}

impl Layout {
    /// `runtime_size` is that of the symbol `_PyRuntime`.
    pub fn from_table(version: Version, runtime_size: usize) -> Option<Self> {
        if !matches!(version, (2, 7) | (3, 3..=12)) {
            return None;
        }
        let (interpreters_head, gil) = match version {
            // What lies before the GIL grew during 3.7, and what lies after it did not.
            (3, 7) => (24, runtime_size.checked_sub(GIL_BYTES + 48).map_or(Gil::Unknown, Gil::InRuntime)),
            (3, 8) => (32, Gil::InRuntime(1152)),
            (3, 9 | 10) => (32, Gil::InRuntime(352)),
            (3, 11) => (40, Gil::InRuntime(360)),
            (3, 12) => (40, Gil::BehindInterpreter(384)),
            _ => (0, Gil::Unknown),
        };
        let (threads_head, modules) = match version {
            (3, 7) => (8, 40),
            (3, 8) => (8, 56),
            (3, 9 | 10) => (8, 856),
            (3, 11) => (16, 888),
            (3, 12) => (72, 944),
            _ => (8, 16),
        };
        Some(Self {
            version,
            object_size: 16,
            interpreters_head,
            gil,
            collector: CollectorLayout::from_table(version),
            interpreter: InterpreterLayout { next: 0, threads_head, modules },
            thread: ThreadLayout::from_table(version),
            frame: FrameLayout::from_table(version),
            code: CodeLayout::from_table(version),
            cached_keys: if version == (3, 11) { 872 } else { 880 },
        })
    }

    pub fn is_free_threaded(&self) -> bool {
        self.object_size > 16
    }

    /// The type of the object whose first bytes these are.
    pub fn type_of(&self, object: &[u8]) -> u64 {
        super::memory::Fields::u64_at(object, self.object_size - 8)
    }

    /// The opcodes that return from a frame on the data stack.
    pub fn return_opcodes(&self) -> &'static [u8] {
        match self.version {
            (3, 11) => &[83],
            (3, 12) => &[83, 121],
            (3, 13) => &[36, 103],
            (3, 14) => &[35],
            (3, 15) => &[33],
            _ => &[],
        }
    }
}

impl CollectorLayout {
    fn from_table(version: Version) -> Option<Self> {
        let offset = match version {
            (3, 8) => 344,
            (3, 9 | 10) => 616,
            (3, 11) => 648,
            (3, 12) => 112,
            _ => return None,
        };
        Some(Self { is_in_runtime: version == (3, 8), offset, collecting: 200, frame: None })
    }

    /// The bytes that hold all of the fields that are read.
    pub fn size(&self) -> usize {
        self.frame.unwrap_or(0).max(self.collecting) + 8
    }
}

impl ThreadLayout {
    fn from_table(version: Version) -> Self {
        let (thread_id, unique_id, current_frame) = match version {
            (2, 7) | (3, 3) => (144, None, 16),
            (3, 4..=6) => (152, None, 24),
            (3, 7) => (176, Some(272), 24),
            (3, 8..=10) => (176, Some(256), 24),
            (3, 11) => (152, Some(240), 8),
            _ => (136, Some(224), 0),
        };
        let (cframe, previous_cframe, exc_info, datastack_chunk) = match version {
            (3, 10) => (Some(48), 8, None, None),
            (3, 11) => (Some(56), 16, Some(120), Some(296)),
            (3, 12) => (Some(56), 8, Some(104), Some(232)),
            _ => (None, 0, None, None),
        };
        let next = if version >= (3, 4) { 8 } else { 0 };
        Self {
            next,
            interpreter: next + 8,
            thread_id,
            native_thread_id: (version >= (3, 11)).then_some(thread_id + 8),
            unique_id,
            current_frame,
            is_frame_in_cframe: version >= (3, 11),
            cframe,
            previous_cframe,
            exc_info,
            datastack_chunk,
        }
    }

    /// The bytes that hold all of the fields that are read.
    pub fn size(&self) -> usize {
        let limit = self.datastack_chunk.map(|chunk| chunk + 16);
        let optional = [self.native_thread_id, self.unique_id, self.cframe, limit].into_iter().flatten();
        optional.chain([self.next, self.interpreter, self.thread_id, self.current_frame]).fold(0, usize::max) + 8
    }
}

impl FrameLayout {
    fn from_table(version: Version) -> Self {
        let (size, previous, code, instruction, liveness) = match version {
            (2, 7) | (3, 3) => (128, 24, 32, 120, Liveness::NullPointer(72)),
            (3, 4..=6) => (136, 24, 32, 120, Liveness::Byte(132, 1)),
            (3, 7..=9) => (120, 24, 32, 104, Liveness::Byte(116, 1)),
            (3, 10) => (112, 24, 32, 96, Liveness::Byte(108, 0)),
            (3, 11) => (72, 48, 32, 56, Liveness::StackTop(64)),
            _ => (72, 8, 0, 56, Liveness::StackTop(64)),
        };
        let (owner, is_entry) = match version {
            (3, 11) => (Some(69), Some(68)),
            (3, 12) => (Some(70), None),
            _ => (None, None),
        };
        Self { size, previous, code, instruction, liveness, owner, is_entry, bytecode_index: None }
    }
}

impl CodeLayout {
    fn from_table(version: Version) -> Self {
        let (flags, first_line, constants, file, name, line_table) = match version {
            (2, 7) => (28, 96, 40, 80, 88, 104),
            (3, 3..=5) => (32, 112, 48, 96, 104, 120),
            (3, 6 | 7) => (32, 36, 48, 96, 104, 112),
            (3, 8..=10) => (36, 40, 56, 104, 112, 120),
            (3, 11) => (48, 72, 24, 112, 128, 136),
            _ => (48, 68, 24, 112, 128, 136),
        };
        let inline = |bytecode, first_traceable| InlineCode {
            bytecode,
            first_traceable,
            stack_size: first_line - 4,
            locals_count: first_line + 4,
            thread_copies: None,
        };
        let (version, inline) = match version {
            (3, 11) => (None, Some(inline(184, 168))),
            (3, 12) => (Some(92), Some(inline(192, 176))),
            _ => (None, None),
        };
        Self { flags, first_line, file, name, short_name: file + 8, constants, line_table, version, inline }
    }

    /// The bytes that hold all of the fields that are read.
    pub fn size(&self) -> usize {
        self.inline.map_or(self.line_table + 8, |inline| inline.bytecode)
    }
}
