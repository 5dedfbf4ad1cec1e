//! Where a CUDA event goes. CUPTI's times may tie or overlap in any way, so no slice is ever put inside another.

use std::hash::Hash;
use std::io;

use rustc_hash::FxHashMap;

use crate::cuda::Device;
use crate::{Event, Kind, Process, Time};

/// Of one track. Past this, each new lane takes the place of the last, which costs only a looser packing.
const MAX_LANES_SEARCHED: usize = 256;

/// Within a process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Track {
    Runtime { tid: u32 },
    Driver { tid: u32 },
    Stream { device: u32, stream: u32 },
    Sync,
}

impl Track {
    pub fn of(kind: Kind, event: &Event) -> Self {
        match &event.gpu {
            Some(_) if kind == Kind::CudaSync => Self::Sync,
            Some(work) => Self::Stream { device: work.device, stream: work.stream },
            None if kind == Kind::CudaRuntime => Self::Runtime { tid: event.tid },
            None => Self::Driver { tid: event.tid },
        }
    }

    /// The thread that it goes beside.
    pub fn tid(self) -> Option<u32> {
        match self {
            Self::Runtime { tid } | Self::Driver { tid } => Some(tid),
            Self::Stream { .. } | Self::Sync => None,
        }
    }

    pub fn name(self, process: &Process) -> String {
        match self {
            Self::Runtime { .. } => "CUDA runtime".to_owned(),
            Self::Driver { .. } => "CUDA driver".to_owned(),
            Self::Sync => "CUDA sync".to_owned(),
            Self::Stream { device, stream } => {
                let device = process.cuda.as_ref().and_then(|cuda| cuda.devices.get(device as usize));
                format!("{} stream {stream}", device.map_or("unknown GPU".to_owned(), Device::label))
            }
        }
    }
}

/// For each track, its lanes: the time from which each is free, and the exporter's id for it.
pub struct Lanes<K>(FxHashMap<K, Vec<(Time, u64)>>);

impl<K> Default for Lanes<K> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Eq + Hash> Lanes<K> {
    /// The first lane that is free for `event`. Slices in a lane may touch, so they must be written in this order.
    pub fn place(&mut self, track: K, event: &Event, add_lane: impl FnOnce() -> io::Result<u64>) -> io::Result<u64> {
        let lanes = self.0.entry(track).or_default();
        if let Some((free_from, id)) = lanes.iter_mut().find(|(free_from, _)| *free_from <= event.start) {
            *free_from = event.end;
            return Ok(*id);
        }
        let id = add_lane()?;
        lanes.truncate(MAX_LANES_SEARCHED - 1);
        lanes.push((event.end, id));
        Ok(id)
    }
}
