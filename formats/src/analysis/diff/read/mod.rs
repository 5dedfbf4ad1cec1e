//! Reduces a recording to what a diff compares.

mod coverage;
mod critical;
mod events;
mod functions;
mod intervals;
mod programs;
mod states;

use std::collections::BTreeMap;
use std::io;

pub(super) use self::coverage::Coverage;
use self::coverage::Coverages;
use self::critical::CriticalPath;
use self::functions::Functions;
use self::states::States;
use super::item::{Amount, Item, Key, Kind};
use super::table::Table;
use crate::file::Recording;
use crate::model::{Part, Process, Scope, StackTable};

/// One recording's side of a diff. It does not need the recording to stay open.
#[derive(Default)]
pub struct Run {
    /// A kind that has no items has no table.
    pub(super) tables: BTreeMap<Kind, Table>,
    /// Its count is that of the commands.
    pub(super) wall: Amount,
    pub(super) cpu: Option<Amount>,
    pub(super) gpu: Option<Amount>,
    /// Of the time in which threads were ready to run, the share in which they had no CPU.
    pub(super) queued_share: Option<f64>,
    pub(super) coverage: Coverages,
    /// Whether it covers its job from start to end.
    pub(super) is_whole: bool,
    /// The command's program, and how that ended.
    pub(super) root: String,
    pub(super) outcome: String,
    pub(super) host: String,
    pub(super) nvtx_filter: Option<String>,
    pub(super) events: u64,
    pub(super) lost_events: u64,
    /// For how long threads waited for forkline to make room in their rings.
    pub(super) stalled_ns: u64,
}

impl Run {
    /// Reads all of the recording, in bounded memory.
    pub fn read(recording: &Recording) -> io::Result<Self> {
        let (path, root) = (CriticalPath::follow(recording)?, recording.tree().iter().next());
        let mut run = Self {
            wall: path.wall,
            is_whole: is_whole(recording),
            root: root.map(Process::name).unwrap_or_default().to_owned(),
            outcome: root.map(Process::outcome).unwrap_or_default(),
            host: recording.hosts().join(", "),
            nvtx_filter: recording.parts().iter().find_map(|part| part.session.nvtx_filter.clone()),
            ..Self::default()
        };
        let (mut scheduled, mut sampled) = (Amount::default(), Amount::default());
        for process in recording.tree().iter() {
            run.add_process(recording, process, &path, &mut sampled)?;
            for times in process.threads.iter().filter_map(|thread| thread.times) {
                scheduled += Amount { queued: times.queued_ns as f64, ..Amount::of_cpu(times.cpu_ns as f64) };
            }
        }
        run.queued_share = (scheduled.time > 0.0).then(|| scheduled.queued / (scheduled.time + scheduled.queued));
        if !run.is_whole {
            // The kernel's counts are of whole lives.
            run.cpu = (sampled.time > 0.0).then_some(sampled);
        }
        Ok(run)
    }

    fn add_process(
        &mut self,
        recording: &Recording,
        process: &Process,
        path: &CriticalPath,
        sampled: &mut Amount,
    ) -> io::Result<()> {
        let mut states = States::new(recording, process);
        let mut functions = Functions::new(process, path, recording.end());
        recording.read_samples(process, &mut StackTable::default(), |stacks, span| {
            states.add(stacks, &span);
            functions.add(stacks, &span);
            io::Result::Ok(())
        })?;
        *sampled += states.running;
        self.coverage.add(process, &states, self.is_whole);
        functions.finish(self);
        events::read(recording, process, &states, path, self)?;
        programs::read(recording, process, self);
        self.wall.slack += process.losses.stalled_ns as f64;
        self.stalled_ns = self.stalled_ns.saturating_add(process.losses.stalled_ns);
        self.events = self.events.saturating_add(process.events);
        self.lost_events = self.lost_events.saturating_add(process.losses.lost());
        Ok(())
    }

    fn add(&mut self, key: Key, item: impl Into<Item>) {
        self.tables.entry(key.kind).or_default().add(key, item.into());
    }
}

fn is_whole(recording: &Recording) -> bool {
    let is_whole = |part: &Part| {
        part.session.scope == Scope::Whole
            && part.windows.is_empty()
            && part.kept_from.is_none_or(|it| it <= part.start)
    };
    recording.parts().iter().all(is_whole) && !recording.damage().unfinished
}
