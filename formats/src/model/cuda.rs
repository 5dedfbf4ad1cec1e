//! What a recording knows about CUDA: for each process, and for each piece of work on a GPU.

use serde::{Deserialize, Serialize};

use super::time::Time;

/// In place of a device or a stream, for a synchronisation that has none.
pub const NO_ID: u32 = u32::MAX;

/// One process's use of CUDA, over all of its programs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cuda {
    /// The path of the CUPTI library that was last used. Empty if none could be.
    pub cupti: String,
    /// CUPTI's API version.
    pub cupti_version: u32,
    /// Every GPU that the process could see. [`GpuWork::device`] is an index into these.
    pub devices: Vec<Device>,
    /// The times from which activity is missing, and why.
    pub gaps: Vec<Gap>,
    /// GPU operations that seemed to start before their launch, and were moved to it.
    pub shifted: u64,
    /// The furthest that one of the `shifted` operations was moved.
    pub max_shift_ns: u64,
}

/// A GPU, as one process sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    /// The process's own number for the GPU. Each rank may call its own GPU 0.
    pub id: u32,
    /// The UUID, as `nvidia-smi -L` spells it. Empty if CUPTI never described the device.
    pub uuid: String,
    /// The model, such as `NVIDIA H100`.
    pub name: String,
    /// How many events ran on the device before CUPTI described it.
    pub unknown_events: u64,
    /// `None` if CUPTI never described it, or an earlier version recorded it.
    pub hardware: Option<Hardware>,
}

/// What a GPU is made of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hardware {
    /// Its memory, in bytes.
    pub memory: u64,
    /// The bandwidth of that, in kB a second.
    pub bandwidth_kb: u64,
    /// Its L2 cache, in bytes.
    pub l2_cache: u32,
    /// The clock of its cores, in kHz.
    pub clock_khz: u32,
    /// How many multiprocessors it has.
    pub multiprocessors: u32,
    /// Its compute capability: the major and the minor number.
    pub capability: [u32; 2],
}

impl Device {
    /// A name that is the same for one GPU in every process: `GPU-332ee49e (NVIDIA H100)`.
    pub fn label(&self) -> String {
        match self.uuid.get(..12) {
            Some(start) => format!("{start} ({})", self.name),
            None => format!("unknown GPU {}", self.id),
        }
    }
}

/// CUDA activity is missing from `time` on, until the program ends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    /// When the activity stops.
    pub time: Time,
    /// Why it stops.
    pub cause: GapCause,
}

/// Why CUDA activity is missing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GapCause {
    /// No CUPTI library was found.
    NotFound,
    /// CUPTI could not be started. The text says what failed.
    Failed(String),
    /// The GPU may be traced only with privilege. The text says what was refused.
    Denied(String),
    /// The target took CUPTI for itself by calling this function. Empty if it was using CUPTI before forkline could.
    InUse(String),
    /// The target loaded the CUPTI at this path after forkline's, so the target's own profiler gets no activity.
    SecondCopy(String),
    /// The program or library at this path has a CUPTI built in, so forkline started none.
    BuiltInCopy(String),
    /// The program ended at this time with no last flush.
    TailLost(Time),
}

/// Where a kernel, copy, memset or synchronisation took place, and what it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GpuWork {
    /// An index into [`Cuda::devices`], or [`NO_ID`].
    pub device: u32,
    /// CUPTI's id of the context.
    pub context: u32,
    /// CUPTI's id of the stream, or [`NO_ID`].
    pub stream: u32,
    /// The node's id if the work is part of a replayed graph, and otherwise 0.
    pub graph_node: u64,
    /// The parameters of this kind of work.
    pub detail: WorkDetail,
    /// For a kernel, unless an earlier version recorded it.
    pub launch: Option<KernelLaunch>,
    /// For a copy between two devices, the process's own numbers for the source and the destination.
    pub peers: Option<[u32; 2]>,
}

/// What one launch of a kernel has beside its shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelLaunch {
    /// CUPTI's number for the launch.
    pub grid_id: u64,
    /// A `CUpti_ActivityLaunchType`.
    pub launch_type: u8,
    /// Bytes of local memory for each thread.
    pub local_memory: u32,
}

/// The parameters of a piece of GPU work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkDetail {
    /// A kernel launch.
    Kernel {
        /// Blocks in x, y and z.
        grid: [u32; 3],
        /// Threads of a block in x, y and z.
        block: [u32; 3],
        /// Registers for each thread.
        registers: u32,
        /// Bytes of shared memory that the kernel declares.
        static_shared: u32,
        /// Bytes of shared memory that the launch asked for.
        dynamic_shared: u32,
    },
    /// A memory copy.
    Memcpy {
        /// How much was copied.
        bytes: u64,
        /// The direction, as a `CUpti_ActivityMemcpyKind`.
        copy_kind: u8,
        /// What was read, as a `CUpti_ActivityMemoryKind`.
        source_memory: u8,
        /// What was written, as a `CUpti_ActivityMemoryKind`.
        destination_memory: u8,
    },
    /// A memset.
    Memset {
        /// How much was filled.
        bytes: u64,
        /// What the memory was filled with.
        value: u32,
        /// What was written, as a `CUpti_ActivityMemoryKind`.
        memory: u8,
    },
    /// A synchronisation.
    Sync {
        /// What was waited for, as a `CUpti_ActivitySynchronizationType`.
        sync_kind: u8,
        /// CUPTI's id of the CUDA event, or [`NO_ID`].
        event: u32,
    },
}

/// Whether a CUDA function only reads or sets the calling thread's state. Frameworks call several for each launch.
pub(crate) fn is_query(function: &str) -> bool {
    ["Get", "PeekAtLastError", "IsCapturing", "SetDevice", "CtxSetCurrent", "PushCurrent", "PopCurrent"]
        .iter()
        .any(|part| function.contains(part))
}

/// A query that takes this long has done more than that.
pub(crate) const SLOW_QUERY_NS: u64 = 100_000;

/// `CUpti_ActivityMemcpyKind`
pub(crate) const COPY_KINDS: [&str; 11] = [
    "Unknown",
    "Host-to-Device",
    "Device-to-Host",
    "Host-to-Array",
    "Array-to-Host",
    "Array-to-Array",
    "Array-to-Device",
    "Device-to-Array",
    "Device-to-Device",
    "Host-to-Host",
    "Peer-to-Peer",
];

/// `CUpti_ActivityMemoryKind`
pub(crate) const MEMORY_KINDS: [&str; 8] =
    ["Unknown", "Pageable", "Pinned", "Device", "Array", "Managed", "Device Static", "Managed Static"];

/// `CUpti_ActivitySynchronizationType`
pub(crate) const SYNC_KINDS: [&str; 5] =
    ["Unknown sync", "Event sync", "Stream wait event", "Stream sync", "Context sync"];

/// The name of `number` in `kinds`, one of the lists above. A number from a later CUPTI is unknown.
pub(crate) fn kind_name(kinds: &[&'static str], number: u8) -> &'static str {
    kinds.get(usize::from(number)).unwrap_or(&kinds[0])
}
