//! The one description of each kind of event. Exporters and the page match on these fields, and list no kinds.

/// The category of the events that forkline adds. None of the target's events has it.
pub(crate) const OWN_CATEGORY: &str = "forkline";

/// What the times and the value of an event mean, which decides how it is drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Shape {
    /// A span on one thread that nests with the others in its row.
    Range,
    /// A span that may overlap others and end on another thread.
    AsyncRange,
    /// A point in time on one thread.
    Instant,
    /// A value that holds until the next one of its series.
    Counter,
    /// A stack frame, from the first sample that has it to the first that does not. It nests as a range does, and its
    /// value is the nanoseconds for which its thread was running.
    Sample,
    /// A call to a GPU's API, with a correlation id. The times of the three GPU shapes may tie or overlap in any way.
    GpuCall,
    /// Work on a device's stream, with the correlation id of the call that launched it.
    GpuOperation,
    /// A wait for a GPU, with the correlation id of the call that waited.
    GpuWait,
    /// A fact that has a time, and is not drawn.
    Metadata,
}

/// Where a timeline shows an event. A row's name is a plural, or a heading such as `CUDA sync`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Row {
    /// Its thread's own row, or for a named NVTX domain a row beside that.
    Thread,
    /// The row of this name beside its thread. Kinds that give one name share the row.
    BesideThread(&'static str),
    /// A row of this name beside its thread for each OpenGL context, since only one context's events nest.
    PerGlContext(&'static str),
    /// A row of its process, named after its domain or its counter.
    Process,
    /// Its process's row of this name.
    InProcess(&'static str),
    /// Its process's chart of CPU and memory.
    Usage,
    /// The row of its device and stream.
    GpuStream,
}

impl Row {
    /// The name that the table gives the row, unless the event decides it.
    pub const fn name(self) -> Option<&'static str> {
        match self {
            Self::BesideThread(name) | Self::PerGlContext(name) | Self::InProcess(name) => Some(name),
            Self::Thread | Self::Process | Self::Usage | Self::GpuStream => None,
        }
    }
}

/// The table that holds an event in the SQLite export. Each variant is one set of columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SqlTable {
    /// A table of timed calls, which the exporter creates. `.schema` shows the comment.
    Calls { name: &'static str, comment: Option<&'static str> },
    /// The table of this name in `forkline.sql`, with the columns of a sampled frame.
    SampledFrames(&'static str),
    /// The export leaves them out, or has what they are made from.
    None,
    /// `NVTX_EVENTS`
    Nvtx,
    /// `FORKLINE_COUNTERS`
    Counters,
    /// `FORKLINE_USAGE`
    Usage,
    /// `FORKLINE_GPU_COUNTERS`
    GpuCounters,
    /// `FORKLINE_STALLS`
    Stalls,
    /// `FORKLINE_GL_FRAMES`
    GlFrames,
    /// `FORKLINE_GL_GROUPS`
    GlGroups,
    /// The `CUPTI_ACTIVITY_KIND_` table that fits the event's detail.
    Cupti,
}

/// One entry of the table of kinds.
#[derive(Debug)]
pub(crate) struct KindInfo {
    pub shape: Shape,
    pub row: Row,
    /// What the page calls one such event. No two kinds have the same.
    pub label: &'static str,
    /// The name of every such event, for a kind whose events have none of their own.
    pub fixed_name: Option<&'static str>,
    /// The category in trace viewers. With none, the event's NVTX domain is its category.
    pub category: Option<&'static str>,
    /// RGB, on the page. With none, the event's own colour or its name decides.
    pub color: Option<u32>,
    /// See [`Kind::is_counted`].
    pub is_counted: bool,
    pub table: SqlTable,
}

const BLUE: u32 = 0x3388ff;
const ORANGE: u32 = 0xffaa22;
const PURPLE: u32 = 0xbb44ff;
const TEAL: u32 = 0x22ccbb;
const GREEN: u32 = 0x66cc33;
const GREY: u32 = 0x888888;

/// Defines [`Kind`] from the table, so that a kind cannot exist without its description.
macro_rules! kinds {
    ($($(#[$doc:meta])* $variant:ident = $number:literal { $($fields:tt)* })*) => {
        /// The kind of an event. The numbers are part of the file format.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Kind { $($(#[$doc])* $variant = $number,)* }

        impl Kind {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Returns `None` for a kind that a later version added.
            pub(crate) fn from_number(number: u64) -> Option<Self> {
                match number {
                    $($number => Some(Self::$variant),)*
                    _ => None,
                }
            }

            #[inline]
            pub(crate) const fn info(self) -> &'static KindInfo {
                match self { $(Self::$variant => &KindInfo { $($fields)* },)* }
            }

            /// Whether this is one of the target's own events, which totals and loss counts are about. A range is one
            /// event. Blocking calls and samples are not counted, because how many there are depends on timing.
            #[inline]
            pub fn is_counted(self) -> bool {
                // The assembler asks for each event. With constant arms this is a bit test, not a read of the table.
                match self { $(Self::$variant => const { Self::$variant.info().is_counted },)* }
            }
        }
    };
}

kinds! {
    /// An NVTX range that nests within its thread and domain.
    PushPop = 1 {
        shape: Shape::Range, row: Row::Thread, label: "push/pop",
        fixed_name: None, category: None, color: None, is_counted: true,
        table: SqlTable::Nvtx,
    }
    /// An NVTX range that may overlap others and end on another thread.
    StartEnd = 2 {
        shape: Shape::AsyncRange, row: Row::Process, label: "start/end",
        fixed_name: None, category: None, color: None, is_counted: true,
        table: SqlTable::Nvtx,
    }
    /// An NVTX mark.
    Mark = 3 {
        shape: Shape::Instant, row: Row::Thread, label: "mark",
        fixed_name: None, category: None, color: None, is_counted: true,
        table: SqlTable::Nvtx,
    }
    /// A sample of the NVTX counter that the label names.
    Counter = 4 {
        shape: Shape::Counter, row: Row::Process, label: "counter",
        fixed_name: None, category: None, color: None, is_counted: true,
        table: SqlTable::Counters,
    }
    /// The thread waited for forkline to make room in its ring.
    Stall = 5 {
        shape: Shape::Range, row: Row::Thread, label: "stall",
        fixed_name: Some("waiting for forkline: event buffer full"),
        category: Some(OWN_CATEGORY), color: Some(GREY), is_counted: false,
        table: SqlTable::Stalls,
    }
    /// The label's NVTX domain was created.
    DomainCreate = 6 {
        shape: Shape::Metadata, row: Row::Thread, label: "domain creation",
        fixed_name: None, category: None, color: None, is_counted: false,
        table: SqlTable::Nvtx,
    }
    /// The label's NVTX domain was destroyed.
    DomainDestroy = 7 {
        shape: Shape::Metadata, row: Row::Thread, label: "domain destruction",
        fixed_name: None, category: None, color: None, is_counted: false,
        table: SqlTable::Nvtx,
    }
    /// The process's use of CPU from this time to its next such sample, in percent of one core.
    CpuUsage = 8 {
        shape: Shape::Counter, row: Row::Usage, label: "cpu",
        fixed_name: Some("CPU (%)"), category: None, color: None, is_counted: false,
        table: SqlTable::Usage,
    }
    /// The process's resident memory, in bytes.
    Rss = 9 {
        shape: Shape::Counter, row: Row::Usage, label: "rss",
        fixed_name: Some("RSS (bytes)"), category: None, color: None, is_counted: false,
        table: SqlTable::Usage,
    }
    /// A call to the CUDA runtime. Its value is its result, unless that is 0.
    CudaRuntime = 10 {
        shape: Shape::GpuCall, row: Row::BesideThread("CUDA runtime"), label: "CUDA runtime call",
        fixed_name: None, category: Some("cuda.runtime"), color: Some(TEAL), is_counted: true,
        table: SqlTable::Cupti,
    }
    /// A call to the CUDA driver. Its value is its result, unless that is 0.
    CudaDriver = 11 {
        shape: Shape::GpuCall, row: Row::BesideThread("CUDA driver"), label: "CUDA driver call",
        fixed_name: None, category: Some("cuda.driver"), color: Some(GREEN), is_counted: true,
        table: SqlTable::Cupti,
    }
    /// A CUDA kernel.
    Kernel = 12 {
        shape: Shape::GpuOperation, row: Row::GpuStream, label: "kernel",
        fixed_name: None, category: Some("cuda.kernel"), color: Some(BLUE), is_counted: true,
        table: SqlTable::Cupti,
    }
    /// A CUDA memory copy.
    Memcpy = 13 {
        shape: Shape::GpuOperation, row: Row::GpuStream, label: "copy",
        fixed_name: None, category: Some("cuda.memcpy"), color: Some(ORANGE), is_counted: true,
        table: SqlTable::Cupti,
    }
    /// A CUDA memset.
    Memset = 14 {
        shape: Shape::GpuOperation, row: Row::GpuStream, label: "memset",
        fixed_name: None, category: Some("cuda.memset"), color: Some(PURPLE), is_counted: true,
        table: SqlTable::Cupti,
    }
    /// The CPU waited for a CUDA context, stream or event, or told a stream to wait.
    CudaSync = 15 {
        shape: Shape::GpuWait, row: Row::InProcess("CUDA sync"), label: "CUDA synchronisation",
        fixed_name: None, category: Some("cuda.sync"), color: Some(GREY), is_counted: true,
        table: SqlTable::Cupti,
    }
    /// A libc call that took longer than the threshold. Its value is its result.
    BlockingCall = 16 {
        shape: Shape::Range, row: Row::BesideThread("blocking calls"), label: "blocking call",
        fixed_name: None, category: Some("osrt"), color: None, is_counted: false,
        table: SqlTable::Calls { name: "OSRT_API", comment: None },
    }
    /// A call to a function that `--hook` chose.
    HookedCall = 17 {
        shape: Shape::Range, row: Row::BesideThread("hooked calls"), label: "hooked call",
        fixed_name: None, category: Some("call"), color: None, is_counted: true,
        table: SqlTable::Calls { name: "FORKLINE_CALLS", comment: Some("those that --hook chose") },
    }
    /// A call to an OpenGL function.
    GlCall = 18 {
        shape: Shape::Range, row: Row::BesideThread("OpenGL calls"), label: "OpenGL call",
        fixed_name: None, category: Some("opengl.call"), color: Some(TEAL), is_counted: true,
        table: SqlTable::Calls { name: "OPENGL_API", comment: None },
    }
    /// An OpenGL frame, from one swap of buffers to the next.
    GlFrame = 19 {
        shape: Shape::Range, row: Row::BesideThread("OpenGL frames"), label: "frame",
        fixed_name: None, category: Some("opengl.frame"), color: Some(GREEN), is_counted: false,
        table: SqlTable::GlFrames,
    }
    /// An OpenGL `KHR_debug` group.
    GlGroup = 20 {
        shape: Shape::Range, row: Row::PerGlContext("OpenGL groups"), label: "debug group",
        fixed_name: None, category: Some("opengl.group"), color: None, is_counted: true,
        table: SqlTable::GlGroups,
    }
    /// The GPU's work on an OpenGL frame.
    GlGpuFrame = 21 {
        shape: Shape::Range, row: Row::PerGlContext("OpenGL frames on the GPU"), label: "frame on the GPU",
        fixed_name: None, category: Some("opengl.gpu_frame"), color: Some(BLUE), is_counted: false,
        table: SqlTable::GlFrames,
    }
    /// The GPU's work on an OpenGL debug group.
    GlGpuGroup = 22 {
        shape: Shape::Range, row: Row::PerGlContext("OpenGL groups on the GPU"), label: "debug group on the GPU",
        fixed_name: None, category: Some("opengl.gpu_group"), color: None, is_counted: false,
        table: SqlTable::GlGroups,
    }
    /// A Python function, for as long as it was on the stack in one sample after another. Its value is the nanoseconds
    /// for which the thread was running. It is made from wall samples on reading. Earlier versions stored it.
    PythonFrame = 23 {
        shape: Shape::Sample, row: Row::BesideThread("Python stacks"), label: "sampled Python frame",
        fixed_name: None, category: Some("python"), color: None, is_counted: false,
        table: SqlTable::SampledFrames("FORKLINE_PYTHON_FRAMES"),
    }
    /// The same for a native function. It is made from CPU samples on reading, and never stored.
    NativeFrame = 24 {
        shape: Shape::Sample, row: Row::BesideThread("native stacks"), label: "sampled native frame",
        fixed_name: None, category: Some(OWN_CATEGORY), color: None, is_counted: false,
        table: SqlTable::None,
    }
    /// A stretch in which a thread was in the state that its name gives. It is made from wall samples on reading, and
    /// never stored.
    ThreadState = 25 {
        shape: Shape::Range, row: Row::BesideThread("thread states"), label: "thread state",
        fixed_name: None, category: Some(OWN_CATEGORY), color: None, is_counted: false,
        table: SqlTable::None,
    }
    /// The process's proportional set size, in bytes: each resident page, divided by the processes that share it.
    Pss = 26 {
        shape: Shape::Counter, row: Row::Usage, label: "pss",
        fixed_name: Some("PSS (bytes)"), category: None, color: None, is_counted: false,
        table: SqlTable::Usage,
    }
    /// A call of a function that `--python-functions` chose, or one running stretch of a generator or a coroutine.
    PythonCall = 27 {
        shape: Shape::Range, row: Row::BesideThread("Python calls"), label: "Python call",
        fixed_name: None, category: Some("python.call"), color: None, is_counted: true,
        table: SqlTable::Calls { name: "FORKLINE_PYTHON_CALLS", comment: Some("those that --python-functions chose") },
    }
    /// Such a generator or coroutine, from its first stretch to its last. Its thread is the one that started it.
    PythonSpan = 28 {
        shape: Shape::AsyncRange, row: Row::BesideThread("generators and coroutines"), label: "whole span",
        fixed_name: None, category: Some("python.span"), color: None, is_counted: false,
        table: SqlTable::Calls { name: "FORKLINE_PYTHON_SPANS", comment: Some("whole generators and coroutines") },
    }
    /// A long time between two of a thread's calls of `epoll_wait`.
    PollGap = 29 {
        shape: Shape::Metadata, row: Row::Thread, label: "gap between polls",
        fixed_name: None, category: None, color: None, is_counted: false,
        table: SqlTable::None,
    }
    /// The bytes that the process has allocated on the device that the domain names.
    GpuMemory = 30 {
        shape: Shape::Counter, row: Row::Process, label: "GPU memory",
        fixed_name: None, category: Some("cuda.memory"), color: None, is_counted: false,
        table: SqlTable::GpuCounters,
    }
    /// A reading of the whole device that the domain names. It is stored with the oldest process that was alive.
    GpuMetric = 31 {
        shape: Shape::Counter, row: Row::Process, label: "GPU metric",
        fixed_name: None, category: Some("gpu.metric"), color: None, is_counted: false,
        table: SqlTable::GpuCounters,
    }
}

impl Kind {
    pub(crate) const USER_RANGES: &[Self] = &[Self::PushPop, Self::StartEnd, Self::PythonCall];

    pub(crate) fn shape(self) -> Shape {
        self.info().shape
    }

    /// Whether its events are the user's own units of work: NVTX ranges, or the calls that stand in for them.
    pub(crate) fn is_user_range(self) -> bool {
        Self::USER_RANGES.contains(&self)
    }

    /// Whether its events come from CUPTI, and so have a correlation id.
    pub(crate) fn is_cuda(self) -> bool {
        matches!(self.shape(), Shape::GpuCall | Shape::GpuOperation | Shape::GpuWait)
    }

    /// Whether its events have a device and a stream rather than a thread.
    pub(crate) fn has_gpu_work(self) -> bool {
        matches!(self.shape(), Shape::GpuOperation | Shape::GpuWait)
    }

    /// Whether its events keep a GPU busy. A synchronisation does not: it is the CPU that waits.
    pub(crate) fn is_gpu_operation(self) -> bool {
        self.shape() == Shape::GpuOperation
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// The page finds an event's shape by its label.
    #[test]
    fn no_two_kinds_share_a_label() {
        assert_eq!(BTreeSet::from_iter(Kind::ALL.iter().map(|kind| kind.info().label)).len(), Kind::ALL.len());
    }
}
