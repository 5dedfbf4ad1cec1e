//! What GPUs did, and when threads waited for them or they for threads.

mod activity;
mod operations;
mod start_up;
mod stretches;

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

pub(crate) use self::activity::{Activity, MAX_SAMPLE_NS, Mode};
pub(crate) use self::operations::{Backlog, Operation};
use crate::file::Recording;
use crate::model::{Process, ProcessId, Time};

/// The activity of each process of one original recording that used CUDA.
pub(crate) struct GpuLog<'a>(BTreeMap<ProcessId, (&'a Process, Activity)>);

/// A time in which a device did nothing, and the operation that ended it.
pub(crate) struct Gap<'a> {
    pub during: Range<Time>,
    pub process: &'a Process,
    /// The thread that launched that, or 0, and when.
    pub tid: u32,
    pub launched: Time,
}

impl<'a> GpuLog<'a> {
    pub fn read(recording: &Recording, processes: &[&'a Process]) -> io::Result<Self> {
        let mut all = BTreeMap::new();
        for &process in processes {
            all.extend(Activity::read(recording, process)?.map(|activity| (process.id, (process, activity))));
        }
        Ok(Self(all))
    }

    pub fn of(&self, process: &Process) -> Option<&Activity> {
        self.0.get(&process.id).map(|(_, activity)| activity)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'a Process, &Activity)> {
        self.0.values().map(|(process, activity)| (*process, activity))
    }

    /// The labels of the devices that any process could see, in order.
    pub fn devices_of(processes: &[&Process]) -> Vec<String> {
        let all = processes.iter().flat_map(|process| process.cuda.iter().flat_map(|cuda| &cuda.devices));
        let mut labels = Vec::from_iter(all.map(|device| device.label()));
        labels.sort();
        labels.dedup();
        labels
    }

    fn operations_on(&self, device: &str) -> impl Iterator<Item = (&'a Process, &Operation)> {
        self.iter().flat_map(move |(process, activity)| {
            let devices = process.cuda.iter().flat_map(|cuda| &cuda.devices);
            let is_it = Vec::from_iter(devices.map(|it| it.label() == device));
            let own = activity.operations.iter().filter(move |it| is_it.get(it.device as usize) == Some(&true));
            own.map(move |operation| (process, operation))
        })
    }

    /// When the device with this label did its last work.
    pub fn last_end(&self, device: &str) -> Option<Time> {
        self.operations_on(device).map(|(_, operation)| operation.end).max()
    }

    /// Its gaps up to then, in order, from the start of the first process that used it.
    pub fn gaps(&self, device: &str) -> Vec<Gap<'a>> {
        let mut all = Vec::from_iter(self.operations_on(device));
        all.sort_by_key(|(_, operation)| operation.start);
        let (mut gaps, mut busy_until) = (Vec::new(), all.first().map_or(0, |(process, _)| process.birth.time));
        for (process, &next) in all {
            if next.start > busy_until {
                gaps.push(Gap { during: busy_until..next.start, process, tid: next.tid, launched: next.launched });
            }
            busy_until = busy_until.max(next.end);
        }
        gaps
    }
}
