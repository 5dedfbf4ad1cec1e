//! The one definition of what hooks write to a lane and the decoder reads from it.
//!
//! ```text
//! word 0    length:16  kind:6  value type:3  flags:7  arg:32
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

/// Longer names are cut.
pub const MAX_TEXT_BYTES: usize = 128 * 1024;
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

pub mod cuda;
mod decode;
mod encode;
pub mod fields;
pub mod hook;
pub mod opengl;
pub mod osrt;
pub mod symbol;

pub use decode::{Decoded, RawLabel, bytes_of, tick_if_repeat};
pub use encode::{Record, pack_bytes};

numbered! {
    /// What a record means, and what its `arg` and `id` hold.
    pub enum Kind {
        /// `arg` is the range's depth in its thread and domain.
        Push = 1,
        /// `arg` is the depth of the range that ends. A text renames it.
        Pop = 2,
        /// `id` names the range.
        Start = 3,
        /// Ends the range `id`, from any thread. A text renames it.
        End = 4,
        Mark = 5,
        /// A sample. If it has an `id`, that is its time, on the [`TimeSource`] in `arg`.
        Counter = 6,
        /// The pops of the ranges at depth `arg` and deeper were dropped.
        Unwind = 7,
        /// A pop with nothing to pop.
        StrayPop = 8,
        /// The thread has been waiting for room since tick `id`.
        Stall = 9,
        DomainCreate = 10,
        DomainDestroy = 11,
        /// Names the category `arg`.
        CategoryName = 12,
        /// Names the thread `arg`.
        ThreadName = 13,
        /// `arg` events were submitted in a form that the hooks cannot read.
        Unsupported = 14,
        /// A process that no tracer saw gives its own command line, as the fields `exe`, `cwd` and `cmdline`.
        Introduction = 15,
        /// The text is the name of a kernel, a function or a device, and `arg` the number that it goes by.
        CudaSymbol = 16,
        /// The text is the demangled form of the name `arg`.
        CudaDemangled = 17,
        /// The fields are the start of a CUPTI record, and `arg` is the number of its name.
        CudaActivity = 18,
        /// `arg` is a [`cuda::News`].
        CudaNews = 19,
        /// Nothing. It gets a thread its lane.
        Hello = 20,
        /// The [`osrt::FUNCTIONS`] entry `arg` was called at tick `id`, and has returned the value.
        BlockingCall = 21,
        /// The function in the text has been called, at the [`hook::Frame`] in `arg`.
        HookedCall = 22,
        /// The same for a function of OpenGL's.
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
        /// The text is the path of a library whose NVTX was given the hooks late.
        Rearmed = 30,

        /// A frame has ended. The [`opengl`] fields are the tick at which it began, and its [`opengl::Timing`].
        GlSwap = 32,
        /// The text names a debug group, and the field is its depth.
        GlPush = 33,
        /// The field is the group's [`opengl::Timing`].
        GlPop = 34,
        /// The fields are when the GPU began and ended a frame, on the monotonic clock.
        GlGpuFrame = 35,
        /// The same for a group.
        GlGpuGroup = 36,
        /// Stands in for either, if the GPU gave an impossible time. The field is how many nanoseconds off that was.
        GlSkew = 37,
    }
}

impl Kind {
    pub fn is_cuda(self) -> bool {
        matches!(self, Self::CudaSymbol | Self::CudaDemangled | Self::CudaActivity | Self::CudaNews)
    }

    pub fn is_gl_span(self) -> bool {
        matches!(self, Self::GlSwap | Self::GlPush | Self::GlPop | Self::GlGpuFrame | Self::GlGpuGroup | Self::GlSkew)
    }
}

numbered! {
    /// The clock behind a time that the target supplied.
    pub enum TimeSource {
        Ticks = 0,
        Monotonic = 1,
        Realtime = 2,
    }
}

numbered! {
    /// Numbered as NVTX numbers its payload types.
    pub enum ValueType {
        U64 = 1,
        I64 = 2,
        F64 = 3,
        U32 = 4,
        I32 = 5,
        F32 = 6,
    }
}

/// A number. A 32-bit one is in the low half of `bits`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawValue {
    pub of_type: ValueType,
    pub bits: u64,
}

/// A name as the target gave it, with no terminator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Text<'a> {
    pub bytes: &'a [u8],
    /// Whether `bytes` holds 4-byte characters.
    pub wide: bool,
}

impl<'a> Text<'a> {
    pub const EMPTY: Self = Self::narrow(&[]);

    pub const fn narrow(bytes: &'a [u8]) -> Self {
        Self { bytes, wide: false }
    }
}

/// Handle 0 is the default domain. Only records that open something need the name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Domain<'a> {
    pub handle: u32,
    pub name: &'a [u8],
}

mod header {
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

    pub const NOT_PLAIN: u64 = KIND_MASK << KIND_SHIFT | VALUE_MASK << VALUE_SHIFT | ID | FIELDS | CUT;
    /// The bits that decide what a label's words mean.
    pub const LABEL_SHAPE: u64 = KIND_MASK << KIND_SHIFT | STYLE | COLORED | DOMAIN | WIDE;
}
