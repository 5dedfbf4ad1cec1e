//! Gives each wall sample its end: its thread's next one, or else the end of the thread.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::file::encoding::sample_columns::SampleRow;
use crate::model::{Measure, Process, SampleSpan, Time};

/// Bounds what a forged file can make a reader keep. The kernel has no more thread ids than this.
const MAX_THREADS: usize = 1 << 22;

pub(super) struct HeldSamples {
    /// Each thread's wall sample that has yet to end.
    held: BTreeMap<u32, SampleRow>,
    /// For each tid, the start and any end of each thread that had it, in order.
    lives: FxHashMap<u32, Vec<(Time, Option<Time>)>>,
    process_end: Time,
    /// The time of the latest wall sample or end. The samples that are held are known to have lasted until then.
    pub latest: Time,
}

impl HeldSamples {
    pub fn new(process: &Process, process_end: Time) -> Self {
        let mut lives: FxHashMap<u32, Vec<_>> = FxHashMap::default();
        for thread in &process.threads {
            lives.entry(thread.tid).or_default().push((thread.start, thread.end));
        }
        Self { held: BTreeMap::new(), lives, process_end, latest: 0 }
    }

    /// Returns the sample that the row completes: itself if it is a CPU sample, or else its thread's previous one.
    pub fn add(&mut self, mut row: SampleRow) -> Option<SampleSpan> {
        let SampleRow { tid, time, measure, stack, is_restated, .. } = row;
        if let Measure::Cpu(ns) = measure {
            let start = time.saturating_sub(ns);
            return Some(SampleSpan {
                tid,
                start,
                end: time,
                measure,
                stack,
                blocked: None,
                is_last: false,
                is_cut: false,
            });
        }
        self.latest = self.latest.max(time);
        if is_restated && self.held.contains_key(&tid) {
            return None;
        }
        let previous = self.held.remove(&tid);
        if let Some(previous) = &previous {
            // A sample that was taken just before a segment began may be written after the restated one.
            row.time = time.max(previous.time);
        }
        if measure != Measure::End && self.held.len() < MAX_THREADS {
            self.held.insert(tid, row);
        }
        let span = self.span(previous?, time, false)?;
        Some(SampleSpan { is_last: measure == Measure::End || span.end < time, ..span })
    }

    /// Ends every sample at `time`, or with its thread. `is_cut` says that the samples may have lasted longer.
    pub fn end_all(&mut self, time: Time, is_cut: bool) -> Vec<SampleSpan> {
        std::mem::take(&mut self.held).into_values().filter_map(|row| self.span(row, time, is_cut)).collect()
    }

    fn span(&self, row: SampleRow, until: Time, is_cut: bool) -> Option<SampleSpan> {
        let SampleRow { tid, time: start, measure, stack, blocked, .. } = row;
        let thread_end = self.lives.get(&tid).and_then(|lives| {
            let (_, end) = lives[lives.partition_point(|&(birth, _)| birth <= start).saturating_sub(1)];
            end
        });
        let end = until.min(self.process_end).min(thread_end.unwrap_or(until));
        let is_cut = is_cut && thread_end.is_none_or(|thread_end| end < thread_end);
        (start < end).then_some(SampleSpan { tid, start, end, measure, stack, blocked, is_last: true, is_cut })
    }
}
