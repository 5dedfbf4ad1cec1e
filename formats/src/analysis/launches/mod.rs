//! Links CUDA calls to the GPU work that they launched.

mod backward;
mod counts;
mod index;
mod join;

use std::io;
use std::ops::RangeInclusive;

pub(crate) use self::backward::{BackwardPass, Launchers, runs_backward_pass};
pub(crate) use self::counts::Launches;
use self::index::{Builder, Launch, LaunchIndex, Work};
pub(crate) use self::join::{Call, Join};
use crate::file::Recording;
use crate::model::{Event, Process, Time};

/// Tells what GPU work was launched within a range.
pub(crate) struct Projector {
    index: LaunchIndex,
    backward: BackwardPass,
}

impl Projector {
    /// `None` if the process has no range or no GPU operation, so that there is nothing to project.
    pub fn read(recording: &Recording, process: &Process) -> io::Result<Option<Self>> {
        let (mut has_ranges, mut has_operations) = (false, false);
        let join = Join::new(recording, process, |batch| {
            has_ranges |= batch.labels.iter().any(|label| label.kind.is_user_range());
            has_operations |= batch.labels.iter().any(|label| label.kind.is_gpu_operation());
        })?;
        if !(has_ranges && has_operations) {
            return Ok(None);
        }
        let (mut builder, mut launchers) = (Builder::default(), Launchers::default());
        let work = |_: &_, event: &Event| Work { start: event.start, end: event.end, operations: 1 };
        join.run(recording, process, work, |call, work| {
            if let Some(Call { tid, start: time, .. }) = call {
                launchers.count(tid);
                builder.add(Launch { tid, time, work });
            }
        })?;
        Ok(Some(Self { index: builder.finish(), backward: launchers.backward_pass(process) }))
    }

    /// All the work that was launched within `times` by the thread `tid`, or on its behalf.
    pub fn work(&self, tid: u32, times: RangeInclusive<Time>) -> Option<Work> {
        let helpers = self.backward.threads.iter().filter(|_| self.backward.caller == Some(tid));
        index::total(helpers.chain([&tid]).filter_map(|&tid| self.index.work(tid, times.clone())))
    }
}
