//! Where a CUDA event goes. CUPTI's times may tie or overlap in any way, so no slice is ever put inside another.

use std::hash::Hash;
use std::io;

use rustc_hash::FxHashMap;

use crate::model::cuda::Device;
use crate::model::{Event, Kind, Process, Row, Time};

/// The most lanes remembered for one track. Past this, each new lane takes the place of the last, which costs only a
/// looser packing.
const MAX_LANES_SEARCHED: usize = 256;

/// A track within a process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Track {
    /// The row that the table of kinds names, beside the thread `tid` if there is one.
    Named {
        kind: Kind,
        tid: Option<u32>,
    },
    Stream {
        device: u32,
        stream: u32,
    },
}

impl Track {
    pub fn of(kind: Kind, event: &Event) -> Self {
        match (kind.info().row, event.detail.gpu_work()) {
            (Row::GpuStream, Some(work)) => Self::Stream { device: work.device, stream: work.stream },
            (Row::BesideThread(_), _) => Self::Named { kind, tid: Some(event.tid) },
            _ => Self::Named { kind, tid: None },
        }
    }

    /// The thread that the track goes beside.
    pub fn tid(self) -> Option<u32> {
        match self {
            Self::Named { tid, .. } => tid,
            Self::Stream { .. } => None,
        }
    }

    pub fn name(self, process: &Process) -> String {
        match self {
            Self::Named { kind, .. } => kind.info().row.name().unwrap_or_default().to_owned(),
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
