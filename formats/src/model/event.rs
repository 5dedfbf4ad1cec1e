//! The events on a process's timeline.

use super::cuda::GpuWork;
use super::label::Label;
use super::time::Time;
use super::value::Value;
use super::wait::Wait;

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
    /// When it began.
    pub start: Time,
    /// When it ended.
    pub end: Time,
    /// How many push/pop ranges of the same thread and domain were open around it.
    pub depth: u32,
    /// Its end was never seen. It ends where its thread, its program or the recording did.
    pub unfinished: bool,
    /// For a start/end range: its id, and the thread that ended it (0 if unfinished).
    pub range: Option<(u64, u32)>,
    /// An NVTX payload, a call's result or a counter's reading, as its kind says.
    pub value: Option<Value>,
    /// A structured payload, as a JSON object.
    pub fields: Option<Box<str>>,
    /// What only events of its kind have.
    pub detail: Detail,
}

// Reading a file is bound by how many bytes each event takes.
const _: () = assert!(size_of::<Event>() <= 104);

/// The part of an event that is specific to its kind. Box whatever is larger than 12 bytes, to keep events small.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Detail {
    /// The kind has no fields of its own.
    #[default]
    None,
    /// A call to the CUDA runtime or driver.
    CudaCall {
        /// The id that the call shares with the work that it launched, and with no other launch in its process.
        correlation: u32,
    },
    /// A kernel, copy, memset or synchronisation.
    CudaWork {
        /// The id of the call that launched the work.
        correlation: u32,
        /// Where the work ran, and its parameters.
        work: Box<GpuWork>,
    },
    /// A blocking call that has returned, unless an earlier version recorded it.
    Wait(Box<Wait>),
}

impl Detail {
    /// The id that links a CUDA call to its work, or 0 for any other event.
    pub fn correlation(&self) -> u32 {
        match *self {
            Self::CudaCall { correlation } | Self::CudaWork { correlation, .. } => correlation,
            Self::Wait(_) | Self::None => 0,
        }
    }

    /// Where a kernel, copy, memset or synchronisation ran, and its parameters.
    pub fn gpu_work(&self) -> Option<&GpuWork> {
        match self {
            Self::CudaWork { work, .. } => Some(work),
            Self::CudaCall { .. } | Self::Wait(_) | Self::None => None,
        }
    }

    /// What a blocking call waited on, and who ended it.
    pub fn wait(&self) -> Option<&Wait> {
        if let Self::Wait(wait) = self { Some(wait) } else { None }
    }
}

impl Event {
    /// Its length in nanoseconds.
    pub fn duration(&self) -> u64 {
        self.end - self.start
    }
}

/// A stretch of one process's timeline. Each thread's events are in the order in which they ended, so a push/pop
/// range follows the ranges inside it. CUDA events come late and in no order: work may precede or follow its launch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Batch {
    /// The labels that the events refer to by index.
    pub labels: Vec<Label>,
    /// The events, in the order of the file.
    pub events: Vec<Event>,
}

impl Batch {
    /// The label of one of this batch's events.
    pub fn label(&self, event: &Event) -> &Label {
        &self.labels[event.label as usize]
    }

    /// How many of the events count towards totals.
    pub(crate) fn counted_events(&self) -> u64 {
        self.events.iter().filter(|event| self.label(event).kind.is_counted()).count() as u64
    }
}
