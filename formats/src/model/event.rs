//! The things on a process's timeline.

use forkline_wire::{RawValue, ValueType};

use crate::Time;
use crate::cuda::GpuWork;

forkline_wire::numbered! {
    /// The numbers are part of the file format.
    #[derive(Hash, PartialOrd, Ord)]
    pub enum Kind {
        /// An NVTX range that nests within its thread and domain.
        PushPop = 1,
        /// An NVTX range that may overlap others and end on another thread.
        StartEnd = 2,
        Mark = 3,
        /// A sample of the NVTX counter that the label names.
        Counter = 4,
        /// The thread waited for forkline to make room in its ring.
        Stall = 5,
        DomainCreate = 6,
        DomainDestroy = 7,
        /// The process's use of CPU from this time to its next such sample, in percent of one core.
        CpuUsage = 8,
        /// Its resident memory, in bytes.
        Rss = 9,
        /// A call to the CUDA runtime. Its value is its result, unless that is 0.
        CudaRuntime = 10,
        /// The same for the driver.
        CudaDriver = 11,
        Kernel = 12,
        Memcpy = 13,
        Memset = 14,
        /// The CPU's wait for a context, stream or event, or its telling a stream to wait.
        CudaSync = 15,
        /// A libc call that took longer than the threshold. Its value is its result.
        BlockingCall = 16,
        /// A call to a function that `--hook` chose.
        HookedCall = 17,
        GlCall = 18,
        /// From one swap of buffers to the next.
        GlFrame = 19,
        /// A `KHR_debug` group.
        GlGroup = 20,
        /// The GPU's work on a frame.
        GlGpuFrame = 21,
        /// The GPU's work on a group.
        GlGpuGroup = 22,
        /// A Python function, for as long as it was on the stack in one sample after another.
        /// Its value is for how many of those nanoseconds the thread was running.
        PythonFrame = 23,
    }
}

impl Kind {
    /// Whether this is one of the target's own events, which totals and loss counts are about. A range is one event.
    /// Blocking calls and samples are not: how many there are depends on timing.
    pub fn is_counted(self) -> bool {
        use Kind::*;
        matches!(self, PushPop | StartEnd | Mark | Counter | HookedCall | GlCall | GlGroup) || self.is_cuda()
    }

    /// For the kinds that have a row of their own beside their thread, in which times settle the nesting: what trace
    /// viewers call that row, and the events' category.
    pub fn row(self) -> Option<(&'static str, &'static str)> {
        Some(match self {
            Self::BlockingCall => ("blocking calls", "osrt"),
            Self::HookedCall => ("hooked calls", "call"),
            Self::GlCall => ("OpenGL calls", "opengl.call"),
            Self::GlFrame => ("OpenGL frames", "opengl.frame"),
            Self::GlGroup => ("OpenGL groups", "opengl.group"),
            Self::GlGpuFrame => ("OpenGL frames on the GPU", "opengl.gpu_frame"),
            Self::GlGpuGroup => ("OpenGL groups on the GPU", "opengl.gpu_group"),
            Self::PythonFrame => ("Python stacks", "python"),
            _ => return None,
        })
    }

    pub fn is_cuda(self) -> bool {
        matches!(self, Self::CudaRuntime | Self::CudaDriver) || self.has_gpu_work()
    }

    /// Whether its events have [`Event::gpu`] rather than a thread.
    pub fn has_gpu_work(self) -> bool {
        matches!(self, Self::Kernel | Self::Memcpy | Self::Memset | Self::CudaSync)
    }
}

/// What many events have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Label {
    pub kind: Kind,
    /// Empty for the default domain.
    pub domain: String,
    pub name: String,
    /// 0 for none. [`crate::Process::category_name`] may know a name for it.
    pub category: u32,
    /// ARGB.
    pub color: Option<u32>,
    /// A kernel's name before demangling.
    pub symbol: String,
}

impl Label {
    pub fn plain(kind: Kind, name: String) -> Self {
        Self { kind, domain: String::new(), name, category: 0, color: None, symbol: String::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    U64(u64),
    I64(i64),
    F64(f64),
    U32(u32),
    I32(i32),
    F32(f32),
}

impl Value {
    /// Null for a NaN or an infinity.
    pub fn to_json(self) -> serde_json::Value {
        match self {
            Self::U64(number) => number.into(),
            Self::I64(number) => number.into(),
            Self::U32(number) => number.into(),
            Self::I32(number) => number.into(),
            Self::F64(_) | Self::F32(_) => self.as_f64().into(),
        }
    }

    pub fn as_f64(self) -> f64 {
        match self {
            Self::U64(number) => number as f64,
            Self::I64(number) => number as f64,
            Self::F64(number) => number,
            Self::U32(number) => number.into(),
            Self::I32(number) => number.into(),
            Self::F32(number) => number.into(),
        }
    }
}

impl From<RawValue> for Value {
    fn from(RawValue { of_type, bits }: RawValue) -> Self {
        match of_type {
            ValueType::U64 => Self::U64(bits),
            ValueType::I64 => Self::I64(bits as i64),
            ValueType::F64 => Self::F64(f64::from_bits(bits)),
            ValueType::U32 => Self::U32(bits as u32),
            ValueType::I32 => Self::I32(bits as i32),
            ValueType::F32 => Self::F32(f32::from_bits(bits as u32)),
        }
    }
}

impl From<Value> for RawValue {
    fn from(value: Value) -> Self {
        let (of_type, bits) = match value {
            Value::U64(number) => (ValueType::U64, number),
            Value::I64(number) => (ValueType::I64, number as u64),
            Value::F64(number) => (ValueType::F64, number.to_bits()),
            Value::U32(number) => (ValueType::U32, number.into()),
            Value::I32(number) => (ValueType::I32, (number as u32).into()),
            Value::F32(number) => (ValueType::F32, number.to_bits().into()),
        };
        Self { of_type, bits }
    }
}

/// A whole range, or an instant, for which `start` equals `end`.
///
/// Within a thread, no two events begin or end in the same nanosecond, except unfinished ranges that end together.
/// So times alone settle the nesting. That does not hold for CUDA events, whose times are CUPTI's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    /// An index into its batch's labels.
    pub label: u32,
    /// The thread that began it.
    pub tid: u32,
    pub start: Time,
    pub end: Time,
    /// How many push/pop ranges of the same thread and domain were open around it.
    pub depth: u32,
    /// Its end was never seen. It ends where its thread, its program or the recording did.
    pub unfinished: bool,
    /// For a start/end range: its id, and the thread that ended it (0 if unfinished).
    pub range: Option<(u64, u32)>,
    pub value: Option<Value>,
    /// A structured payload, as a JSON object.
    pub fields: Option<Box<str>>,
    /// What a CUDA call shares with the work that it launched, and with nothing else in its process.
    pub correlation: u32,
    pub gpu: Option<Box<GpuWork>>,
}

impl Event {
    pub fn duration(&self) -> u64 {
        self.end - self.start
    }
}

/// A stretch of one process's timeline. Each thread's events are in the order in which they ended, so a push/pop
/// range follows the ranges inside it. CUDA events come late and in no order: work may precede or follow its launch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Batch {
    pub labels: Vec<Label>,
    pub events: Vec<Event>,
}

impl Batch {
    pub fn label(&self, event: &Event) -> &Label {
        &self.labels[event.label as usize]
    }
}
