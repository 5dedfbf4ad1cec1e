//! The layout of CUPTI's activity records. The offsets are those of `cupti_activity.h` in CUDA 11.8 to 13.

use forkline_wire::cuda::Activity;

use crate::model::Kind;
use crate::model::cuda::{Device, GpuWork, Hardware, KernelLaunch, NO_ID, WorkDetail};

/// One activity record. Its stamps, ids and device numbers are still CUPTI's.
pub(super) enum Parsed {
    /// The name comes separately.
    Device(Device),
    Context {
        id: u32,
        device: u32,
    },
    Call {
        kind: Kind,
        stamps: [u64; 2],
        correlation: u32,
        function: u32,
        tid: u32,
        result: u32,
    },
    /// An allocation of `bytes`, or with none a release.
    Memory {
        stamp: u64,
        device: u32,
        address: u64,
        bytes: Option<u64>,
    },
    /// A record that says nothing that is kept.
    Other,
    Work {
        stamps: [u64; 2],
        correlation: u32,
        work: GpuWork,
    },
}

/// Where a record of GPU work has the fields that all kinds of work share.
struct WorkOffsets {
    /// The context and the stream follow the device.
    device: usize,
    correlation: usize,
    graph_node: usize,
}

const KERNEL: WorkOffsets = WorkOffsets { device: 40, correlation: 92, graph_node: 144 };
const MEMCPY_OR_MEMSET: WorkOffsets = WorkOffsets { device: 32, correlation: 44, graph_node: 64 };
const PEER_MEMCPY: WorkOffsets = WorkOffsets { device: 32, correlation: 60, graph_node: 72 };

/// A record's bytes, at least [`Activity::leading_bytes`] long.
struct Raw<'a>(&'a [u8]);

impl Raw<'_> {
    fn bytes<const N: usize>(&self, offset: usize) -> [u8; N] {
        std::array::from_fn(|index| self.0[offset + index])
    }

    fn u32(&self, offset: usize) -> u32 {
        u32::from_le_bytes(self.bytes(offset))
    }

    fn u64(&self, offset: usize) -> u64 {
        u64::from_le_bytes(self.bytes(offset))
    }

    fn three(&self, offset: usize) -> [u32; 3] {
        [0, 4, 8].map(|step| self.u32(offset + step))
    }

    fn stamps(&self, offset: usize) -> [u64; 2] {
        [self.u64(offset), self.u64(offset + 8)]
    }

    fn work(&self, activity: Activity, offsets: WorkOffsets, detail: WorkDetail) -> Parsed {
        let [device, context, stream] = self.three(offsets.device);
        let launch = (activity == Activity::Kernel).then(|| KernelLaunch {
            grid_id: self.u64(96),
            launch_type: self.0[136],
            local_memory: self.u32(84),
        });
        let peers = (activity == Activity::PeerMemcpy).then(|| [self.u32(44), self.u32(52)]);
        let work = GpuWork { device, context, stream, graph_node: self.u64(offsets.graph_node), detail, launch, peers };
        Parsed::Work { stamps: self.stamps(16), correlation: self.u32(offsets.correlation), work }
    }

    fn call(&self, kind: Kind) -> Parsed {
        let [tid, correlation, result] = self.three(28);
        Parsed::Call { kind, stamps: self.stamps(8), correlation, function: self.u32(4), tid, result }
    }

    fn memcpy(&self) -> WorkDetail {
        let [copy_kind, source_memory, destination_memory] = self.bytes(4);
        WorkDetail::Memcpy { bytes: self.u64(8), copy_kind, source_memory, destination_memory }
    }

    fn memset(&self) -> WorkDetail {
        WorkDetail::Memset { bytes: self.u64(8), value: self.u32(4), memory: self.0[50] }
    }

    fn kernel(&self) -> WorkDetail {
        let (grid, block, registers) = (self.three(52), self.three(64), u16::from_le_bytes(self.bytes(6)).into());
        WorkDetail::Kernel { grid, block, registers, static_shared: self.u32(76), dynamic_shared: self.u32(80) }
    }

    /// `None` for a device that `CUDA_VISIBLE_DEVICES` hides.
    fn device(&self) -> Option<Device> {
        let [is_visible, is_mig] = self.bytes(144).map(|flag| flag != 0);
        let (prefix, bytes) = if is_mig { ("MIG", self.bytes(160)) } else { ("GPU", self.bytes(120)) };
        let hex = format!("{:032x}", u128::from_be_bytes(bytes));
        let uuid = [prefix, &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-");
        let hardware = Some(Hardware {
            memory: self.u64(16),
            bandwidth_kb: self.u64(8),
            l2_cache: self.u32(28),
            clock_khz: self.u32(36),
            multiprocessors: self.u32(44),
            capability: [self.u32(104), self.u32(108)],
        });
        is_visible.then(|| Device { id: self.u32(112), uuid, hardware, ..Device::default() })
    }

    fn memory(&self) -> Parsed {
        const ALLOCATION: u32 = 1;
        /// The kinds before this one are the host's.
        const DEVICE_MEMORY: u32 = 3;
        let bytes = (self.u32(4) == ALLOCATION).then(|| self.u64(24));
        match self.u32(8) {
            DEVICE_MEMORY.. => {
                Parsed::Memory { stamp: self.u64(32), device: self.u32(52), address: self.u64(16), bytes }
            }
            _ => Parsed::Other,
        }
    }
}

pub(super) fn parse(bytes: &[u8]) -> Option<Parsed> {
    let activity = Activity::from_number(u32::from_le_bytes(*bytes.first_chunk()?).into())?;
    let raw = Raw(bytes.get(..activity.leading_bytes())?);
    Some(match activity {
        Activity::Device => raw.device().map_or(Parsed::Other, Parsed::Device),
        Activity::Context => Parsed::Context { id: raw.u32(4), device: raw.u32(8) },
        Activity::DriverCall => raw.call(Kind::CudaDriver),
        Activity::RuntimeCall => raw.call(Kind::CudaRuntime),
        Activity::Memory => raw.memory(),
        Activity::Kernel => raw.work(activity, KERNEL, raw.kernel()),
        Activity::Memcpy => raw.work(activity, MEMCPY_OR_MEMSET, raw.memcpy()),
        Activity::PeerMemcpy => raw.work(activity, PEER_MEMCPY, raw.memcpy()),
        Activity::Memset => raw.work(activity, MEMCPY_OR_MEMSET, raw.memset()),
        Activity::Synchronization => {
            let [context, stream, event] = raw.three(28);
            let detail = WorkDetail::Sync { sync_kind: raw.0[4], event };
            let work = GpuWork { device: NO_ID, context, stream, graph_node: 0, detail, launch: None, peers: None };
            Parsed::Work { stamps: raw.stamps(8), correlation: raw.u32(24), work }
        }
    })
}
