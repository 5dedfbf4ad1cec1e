//! Joins each of a process's launches to all of its work.

use std::io;

use rustc_hash::FxHashMap;

use super::counts::Launches;
use super::index::{Builder, Launch, LaunchIndex, Work};
use crate::file::Recording;
use crate::model::{Process, Time};

#[derive(Default)]
struct InFlight {
    /// The call's thread, its start, and how many operations it launched in all.
    call: Option<(u32, Time, u64)>,
    work: Option<Work>,
}

/// Indexes the process's launches by thread and time. Returns `None` if it has no range or no GPU operation, so
/// that there is nothing to project.
pub(crate) fn index_launches(recording: &Recording, process: &Process) -> io::Result<Option<LaunchIndex>> {
    let (mut launches, mut has_ranges, mut has_operations) = (Launches::default(), false, false);
    recording.read_timeline(process, |batch| {
        launches.count(batch);
        has_ranges |= batch.labels.iter().any(|label| label.kind.is_user_range());
        has_operations |= batch.labels.iter().any(|label| label.kind.is_gpu_operation());
        io::Result::Ok(())
    })?;
    if !(has_ranges && has_operations) {
        return Ok(None);
    }
    let (mut in_flight, mut builder) = (FxHashMap::<u32, InFlight>::default(), Builder::default());
    recording.read_timeline(process, |batch| {
        for event in batch.events.iter().filter(|event| batch.label(event).kind.is_cuda()) {
            let (kind, id) = (batch.label(event).kind, event.detail.correlation());
            let joined = if let Some(operations) = launches.claim(kind, event) {
                InFlight {
                    call: Some((event.tid, event.start, operations)),
                    ..in_flight.remove(&id).unwrap_or_default()
                }
            } else if kind.is_gpu_operation() && (launches.is_awaited_by(event) || in_flight.contains_key(&id)) {
                let InFlight { call, work } = in_flight.remove(&id).unwrap_or_default();
                InFlight { call, work: Some(Work { start: event.start, end: event.end, operations: 1 }.combine(work)) }
            } else {
                continue;
            };
            match joined {
                InFlight { call: Some((tid, time, operations)), work: Some(work) } if work.operations == operations => {
                    builder.add(Launch { tid, time, work });
                }
                _ => {
                    in_flight.insert(id, joined);
                }
            }
        }
        io::Result::Ok(())
    })?;
    Ok(Some(builder.finish()))
}
