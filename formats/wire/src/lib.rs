//! The one definition of what hooks write to a lane and the decoder reads from it.
//!
//! ```text
//! word 0    length:15  REGISTERED:1  kind:6  value type:3  flags:7  arg:32
//! word 1    tick
//! [id]      if ID
//! [value]   if the value type is not 0
//! [fields]  if FIELDS: a byte count, then that many bytes
//! [style]   if STYLE:  category:32  colour:32            ┐
//! [domain]  if DOMAIN: handle:32  words:32, then a name  ├ the label
//! text      to the end of the record                     ┘
//! ```
//!
//! Bytes are packed little-endian and padded with zeros. Every record carries its names in full, even registered
//! ones. So no record depends on another: a drop, a fork or a late start cannot leave a name undefined. The
//! exception is [`cuda`].
//!
//! Both sides come from one build, so this layout has no version and may change freely.

#![no_std]
#![warn(missing_docs)]

/// Longer names are cut.
pub const MAX_TEXT_BYTES: usize = 128 * 1024;
/// The shortest time between a thread's calls of `epoll_wait` that is recorded, as a stall of its event loop.
pub const MIN_POLL_GAP_NS: u64 = 20_000_000;
/// The depth of a push or pop whose stack the hooks do not track.
pub const UNKNOWN_DEPTH: u32 = u32::MAX;

/// Defines an enum whose numbers are stored, and the way back from one.
#[macro_export]
macro_rules! numbered {
    ($(#[$meta:meta])* pub enum $name:ident { $($(#[$doc:meta])* $variant:ident = $number:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$doc])* $variant = $number,)* }

        impl $name {
            /// The variant with this number, if there is one.
            #[inline]
            pub fn from_number(number: u64) -> Option<Self> {
                match number {
                    $($number => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

pub mod action;
pub mod cuda;
mod decode;
mod encode;
pub mod fields;
pub mod hook;
pub mod kill;
pub mod opengl;
pub mod osrt;
pub mod python;
pub mod symbol;
pub mod wait;

pub use decode::{Decoded, RawLabel, bytes_of, tick_if_repeat};
pub use encode::{Record, pack_bytes};

numbered! {
    /// What a record means, and what its `arg` and `id` hold.
    #[repr(u8)]
    pub enum Kind {
        /// `arg` is the range's depth in its thread and domain.
        Push = 1,
        /// `arg` is the depth of the range that ends. A text renames it.
        Pop = 2,
        /// `id` names the range.
        Start = 3,
        /// Ends the range `id`, from any thread. A text renames it.
        End = 4,
        /// An instant.
        Mark = 5,
        /// A sample. If it has an `id`, that is its time, on the [`TimeSource`] in `arg`.
        Counter = 6,
        /// The pops of the ranges at depth `arg` and deeper were dropped.
        Unwind = 7,
        /// A pop with nothing to pop.
        StrayPop = 8,
        /// The thread has been waiting for room since tick `id`.
        Stall = 9,
        /// The target has created the record's domain.
        DomainCreate = 10,
        /// The target has destroyed the record's domain.
        DomainDestroy = 11,
        /// Names the category `arg`.
        CategoryName = 12,
        /// Names the thread `arg`.
        ThreadName = 13,
        /// `arg` events were submitted in a form that the hooks cannot read.
        Unsupported = 14,
        /// A process that no tracer saw gives its own command line, as the fields `exe`, `cwd` and `cmdline`.
        ProcessInfo = 15,
        /// The text is the name of a kernel, a function or a device, and `arg` the number that it goes by.
        CudaSymbol = 16,
        /// The text is the demangled form of the name `arg`.
        CudaDemangled = 17,
        /// The fields are the start of a CUPTI record, and `arg` is the number of its name.
        CudaActivity = 18,
        /// `arg` is a [`cuda::Status`].
        CudaStatus = 19,
        /// Carries nothing. Writing it opens the thread's lane.
        OpenLane = 20,
        /// The [`osrt::FUNCTIONS`] entry `arg` was called at tick `id`, and has returned the value. The fields are a
        /// [`wait::Summary`], and the text is its object's name.
        BlockingCall = 21,
        /// The function in the text has been called, at the [`hook::Frame`] in `arg`.
        HookedCall = 22,
        /// Like [`Self::HookedCall`], for an OpenGL function.
        GlCall = 23,
        /// The latest call at the [`hook::Frame`] in `arg` has returned.
        Return = 24,
        /// `id` has a bit for each `--hook` pattern that has matched a function.
        HookMatched = 25,
        /// The text is the path of a library in which `--hook` has looked.
        Library = 26,
        /// A call went unrecorded, since hooked functions have been called from too many places.
        OutOfSites = 27,
        /// Too many functions matched for all to be hooked.
        OutOfThunks = 28,
        /// A range has begun that is not the trigger, before any window.
        NameSeen = 29,
        /// The text is the path of a library whose NVTX tables an attach has filled in.
        Rearmed = 30,
        /// The target is about to send SIGKILL. [`kill`] says to whom.
        Kill = 31,

        /// A frame has ended. The [`opengl`] fields are the tick at which it began, and its [`opengl::Timing`].
        GlSwap = 32,
        /// The text names a debug group, and the field is its depth.
        GlPush = 33,
        /// The field is the group's [`opengl::Timing`].
        GlPop = 34,
        /// The fields are when the GPU began and ended a frame, on the monotonic clock.
        GlGpuFrame = 35,
        /// Like [`Self::GlGpuFrame`], for a debug group.
        GlGpuGroup = 36,
        /// Replaces a GPU frame or group whose time is impossible. The field is the error, in nanoseconds.
        GlSkew = 37,

        /// The Python function in the text has been called, with the [`python::Frame`] in `arg`.
        PythonCall = 38,
        /// The same for a generator or a coroutine that is known to run for the first time.
        PythonStart = 39,
        /// The same for one that may have run before.
        PythonResume = 40,
        /// The generator or coroutine with the frame `arg` has been suspended.
        PythonYield = 41,
        /// The function with the frame `arg` has returned or raised.
        PythonReturn = 42,
        /// `id` has a bit for each `--python-functions` pattern that has matched a function.
        PythonMatched = 43,
        /// The text names a Python function that has run while some pattern had matched none.
        PythonFunctionSeen = 44,
        /// `arg` is a [`python::Status`].
        PythonStatus = 45,
        /// The thread was away from `epoll_wait` from the tick `id` to the tick that is the value.
        PollGap = 46,
    }
}

impl Kind {
    /// Whether the record comes from CUDA tracing.
    pub fn is_cuda(self) -> bool {
        matches!(self, Self::CudaSymbol | Self::CudaDemangled | Self::CudaActivity | Self::CudaStatus)
    }

    /// Whether the record is about an OpenGL frame or debug group.
    pub fn is_gl_span(self) -> bool {
        matches!(self, Self::GlSwap | Self::GlPush | Self::GlPop | Self::GlGpuFrame | Self::GlGpuGroup | Self::GlSkew)
    }
}

numbered! {
    /// The clock behind a time that the target supplied.
    pub enum TimeSource {
        /// The clock that stamps records.
        Ticks = 0,
        /// `CLOCK_MONOTONIC`, in nanoseconds.
        Monotonic = 1,
        /// `CLOCK_REALTIME`, in nanoseconds.
        Realtime = 2,
    }
}

numbered! {
    /// Numbered as NVTX numbers its payload types.
    pub enum ValueType {
        /// `uint64_t`
        U64 = 1,
        /// `int64_t`
        I64 = 2,
        /// `double`
        F64 = 3,
        /// `uint32_t`
        U32 = 4,
        /// `int32_t`
        I32 = 5,
        /// `float`
        F32 = 6,
    }
}

/// A number. A 32-bit one is in the low half of `bits`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawValue {
    /// How to read `bits`.
    pub of_type: ValueType,
    /// The number's representation.
    pub bits: u64,
}

/// A name as the target gave it, with no terminator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Text<'a> {
    /// The characters, which need not be valid.
    pub bytes: &'a [u8],
    /// Whether `bytes` holds 4-byte characters.
    pub wide: bool,
    /// Whether the target gave it as a registered NVTX string.
    pub is_registered: bool,
}

impl<'a> Text<'a> {
    /// No text.
    pub const EMPTY: Self = Self::narrow(&[]);

    /// Text with 1-byte characters.
    pub const fn narrow(bytes: &'a [u8]) -> Self {
        Self { bytes, wide: false, is_registered: false }
    }
}

/// An NVTX domain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Domain<'a> {
    /// 0 for the default domain.
    pub handle: u32,
    /// Only records that open something need the name.
    pub name: &'a [u8],
}

/// The fields and flags of word 0.
mod header {
    pub const REGISTERED: u64 = 1 << 15;
    pub const KIND_SHIFT: u32 = 16;
    pub const KIND_MASK: u64 = 0x3f;
    pub const VALUE_SHIFT: u32 = 22;
    pub const VALUE_MASK: u64 = 7;
    pub const ID: u64 = 1 << 25;
    pub const FIELDS: u64 = 1 << 26;
    pub const STYLE: u64 = 1 << 27;
    pub const COLORED: u64 = 1 << 28;
    pub const DOMAIN: u64 = 1 << 29;
    pub const WIDE: u64 = 1 << 30;
    pub const CUT: u64 = 1 << 31;
    pub const ARG_SHIFT: u32 = 32;

    /// The bits that `Decoded::parse_plain` checks: the kind, and those that announce more than a label.
    pub const NOT_PLAIN: u64 = KIND_MASK << KIND_SHIFT | VALUE_MASK << VALUE_SHIFT | ID | FIELDS | CUT;
    /// The bits that decide what a label's words mean.
    pub const LABEL_SHAPE: u64 = KIND_MASK << KIND_SHIFT | STYLE | COLORED | DOMAIN | WIDE | REGISTERED;
}
