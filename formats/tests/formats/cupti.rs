//! Feeds a [`Target`] what the payload would make of CUPTI's records.

use forkline_formats::{Change, Time};
use forkline_wire::cuda::{Activity, Status};
use forkline_wire::{Kind, Record};

use crate::support::{Recorder, Target, named};

/// The payload's own thread, which no CUDA event belongs to.
const FLUSHER: u32 = 999;
pub const CONTEXT: u32 = 1;

/// A CUPTI record, and the name that goes with it.
#[derive(Clone)]
pub struct Raw(pub Vec<u8>, pub String);

impl Raw {
    pub fn new(activity: Activity, name: &str) -> Self {
        Self(vec![0; activity.leading_bytes()], name.to_owned()).words(0, &[activity as u32])
    }

    pub fn bytes(mut self, offset: usize, bytes: &[u8]) -> Self {
        self.0[offset..][..bytes.len()].copy_from_slice(bytes);
        self
    }

    pub fn words(self, offset: usize, words: &[u32]) -> Self {
        self.bytes(offset, &Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes())))
    }

    fn times(self, offset: usize, [start, end]: [Time; 2]) -> Self {
        self.bytes(offset, [start, end].map(u64::to_le_bytes).as_flattened())
    }
}

/// Every byte of its UUID is `uuid`.
pub fn device(id: u32, uuid: u8, name: &str) -> Raw {
    Raw::new(Activity::Device, name).words(112, &[id]).bytes(120, &[uuid; 16]).bytes(144, &[1])
}

/// Puts [`CONTEXT`] on this device.
pub fn context(device: u32) -> Raw {
    Raw::new(Activity::Context, "").words(4, &[CONTEXT, device])
}

/// A runtime call if the name starts with `cuda`, and otherwise a driver call.
pub fn call(name: &str, correlation: u32, tid: u32, times: [Time; 2]) -> Raw {
    let activity = if name.starts_with("cuda") { Activity::RuntimeCall } else { Activity::DriverCall };
    Raw::new(activity, name).times(8, times).words(28, &[tid, correlation])
}

/// The grid is 4×3×2 and the block 32×2×1, with 16 registers, and 256 and 512 bytes of shared memory.
pub fn kernel(symbol: &str, correlation: u32, (device, stream): (u32, u32), times: [Time; 2]) -> Raw {
    let raw = Raw::new(Activity::Kernel, symbol).bytes(6, &[16]).times(16, times).words(92, &[correlation]);
    raw.words(40, &[device, CONTEXT, stream, 4, 3, 2, 32, 2, 1, 256, 512])
}

/// From pageable memory to the device.
pub fn memcpy(bytes: u32, correlation: u32, (device, stream): (u32, u32), times: [Time; 2]) -> Raw {
    let raw = Raw::new(Activity::Memcpy, "").bytes(4, &[1, 1, 3]).words(8, &[bytes]).times(16, times);
    raw.words(32, &[device, CONTEXT, stream, correlation])
}

/// Of device memory, to 7.
pub fn memset(bytes: u32, correlation: u32, (device, stream): (u32, u32), times: [Time; 2]) -> Raw {
    let raw = Raw::new(Activity::Memset, "").words(4, &[7, bytes]).times(16, times).bytes(50, &[3]);
    raw.words(32, &[device, CONTEXT, stream, correlation])
}

pub fn stream_sync(correlation: u32, stream: u32, times: [Time; 2]) -> Raw {
    let raw = Raw::new(Activity::Synchronization, "").words(4, &[3]).times(8, times);
    raw.words(24, &[correlation, CONTEXT, stream, u32::MAX])
}

/// Of device memory on device 0. With no bytes it is a release.
pub fn allocation(address: u32, bytes: Option<u32>, time: u32) -> Raw {
    let operation = if bytes.is_some() { 1 } else { 2 };
    Raw::new(Activity::Memory, "").words(4, &[operation, 3, 0, address, 0, bytes.unwrap_or(0), 0, time])
}

impl Target {
    pub fn cuda_status(&mut self, time: Time, status: Status, text: &str) -> &mut Self {
        self.emit(FLUSHER, [(time, Record { arg: status as u32, ..named(Kind::CudaStatus, text) })]).settle()
    }

    /// One batch. Work whose launch is not in it waits for two more, or for [`Target::die`].
    pub fn cuda(&mut self, records: impl IntoIterator<Item = Raw>) -> &mut Self {
        for Raw(bytes, name) in records {
            let activity = Record { fields: &bytes, ..Record::new(Kind::CudaActivity) };
            self.emit(FLUSHER, [(0, named(Kind::CudaSymbol, &name)), (0, activity)]);
        }
        self.cuda_status(0, Status::FlushedAll, "")
    }

    pub fn settle(&mut self) -> &mut Self {
        self.assembler.write_pending_cuda(|tid| tid);
        self
    }
}

impl Recorder {
    /// As [`Recorder::flush_events`], with the notes on the devices, losses and gaps of the process `id`.
    pub fn flush_cuda(&mut self, id: u32, target: &mut Target) -> &mut Self {
        let (cuda, losses) = (target.settle().assembler.cuda().unwrap().clone(), *target.assembler.losses());
        self.flush_events(target).change(id, Change::Cuda(Box::new(cuda))).change(id, Change::Losses(losses))
    }
}
