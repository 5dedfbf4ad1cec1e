//! What a recording knows about CUDA: for each process, and for each piece of work on a GPU.

use serde::{Deserialize, Serialize};

use crate::Time;

/// In place of a device or a stream, for a synchronisation that has none.
pub const NONE: u32 = u32::MAX;

/// One process's use of CUDA, over all of its programs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cuda {
    /// The path of the library that was last used. Empty if none could be.
    pub cupti: String,
    /// Its API version.
    pub cupti_version: u32,
    /// Every GPU that the process could see. [`GpuWork::device`] is an index into these.
    pub devices: Vec<Device>,
    pub gaps: Vec<Gap>,
    /// GPU operations that seemed to start before their launch, and were moved to it.
    pub shifted: u64,
    pub max_shift_ns: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    /// What this process calls it. Each rank may call its own 0.
    pub id: u32,
    /// As `nvidia-smi -L` spells it. Empty if CUPTI never described the device.
    pub uuid: String,
    pub name: String,
    /// Events on it while it was undescribed.
    pub unknown_events: u64,
}

impl Device {
    /// The same for one GPU in every process: `GPU-332ee49e (NVIDIA H100)`.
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
    pub time: Time,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    NotFound,
    /// What failed.
    Failed(String),
    /// The CUPTI function that the target called, or nothing if it got there first.
    InUse(String),
    /// The path of a CUPTI that the target loaded after forkline's. Here it is the target that goes without.
    SecondCopy(String),
    /// The program ended at this time with no last flush.
    TailLost(Time),
}

/// Where a kernel, copy, memset or synchronisation took place, and what it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GpuWork {
    /// For [`crate::Process::device`].
    pub device: u32,
    pub context: u32,
    pub stream: u32,
    /// 0 unless it is part of a replayed graph.
    pub graph_node: u64,
    pub detail: Detail,
}

/// The small numbers are CUPTI's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Shared memory is in bytes.
    Kernel {
        grid: [u32; 3],
        block: [u32; 3],
        registers: u32,
        static_shared: u32,
        dynamic_shared: u32,
    },
    Memcpy {
        bytes: u64,
        copy_kind: u8,
        source_memory: u8,
        destination_memory: u8,
    },
    Memset {
        bytes: u64,
        value: u32,
        memory: u8,
    },
    Sync {
        sync_kind: u8,
        event: u32,
    },
}

/// `CUpti_ActivityMemcpyKind`
pub const COPY_KINDS: [&str; 11] = [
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
pub const MEMORY_KINDS: [&str; 8] =
    ["Unknown", "Pageable", "Pinned", "Device", "Array", "Managed", "Device Static", "Managed Static"];

/// `CUpti_ActivitySynchronizationType`
pub const SYNC_KINDS: [&str; 5] = ["Unknown sync", "Event sync", "Stream wait event", "Stream sync", "Context sync"];

/// `kinds` is one of the lists above. A number from a later CUPTI is unknown.
pub fn kind_name(kinds: &[&'static str], number: u8) -> &'static str {
    kinds.get(usize::from(number)).unwrap_or(&kinds[0])
}
