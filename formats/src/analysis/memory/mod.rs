//! Memory over time: the peak of the tree, and how each process grew and in which stacks.

mod growth;
mod series;
mod stacks;
mod sum;

use std::io;

use rustc_hash::FxHashMap;

use self::growth::Growth;
use self::series::Usage;
use self::sum::Sum;
use super::Selection;
use crate::file::Recording;
use crate::model::{Origin, Process, ProcessId, Time};

/// Less growth than this is not looked into.
pub(super) const MIN_GROWTH_BYTES: u64 = 1_000_000;

/// Even a brief process takes this long to start.
const MIN_START_UP_NS: Time = 200_000_000;

pub(super) struct Memory<'a> {
    /// `None` if no process has samples.
    pub peak: Option<TreePeak>,
    pub processes: Vec<ProcessMemory<'a>>,
}

pub(super) struct TreePeak {
    pub time: Time,
    pub bytes: u64,
    /// If not, there is no PSS, and it is a sum of RSS.
    pub is_pss: bool,
    /// How many processes were alive then,
    pub alive: usize,
    /// and how many of those have samples of RSS and none of PSS.
    pub without_pss: usize,
}

pub(super) struct ProcessMemory<'a> {
    pub process: &'a Process,
    pub peak_rss: Option<u64>,
    pub peak_pss: Option<u64>,
    /// When the samples of its RSS were highest.
    pub peak_time: Option<Time>,
    /// From its start to its peak.
    pub growth: Option<u64>,
    /// The part of that after the first quarter of its life.
    pub late_growth: Option<u64>,
    /// The bytes that it gained in each stack, the most first.
    pub stacks: Vec<(u64, String)>,
}

impl<'a> Memory<'a> {
    pub fn read(recording: &'a Recording, selection: &Selection) -> io::Result<Self> {
        let (window, children) = (selection.window(), recording.tree().children());
        let (mut rss_sum, mut pss_sum, mut processes) = (Sum::default(), Sum::default(), Vec::new());
        let mut inherited = FxHashMap::<ProcessId, u64>::default();
        for process in recording.tree().iter() {
            let all_children = children.get(&Some(process.id)).into_iter().flatten();
            let forks = Vec::from_iter(
                all_children.filter(|child| child.birth.origin == Origin::Fork && selection.includes(recording, child)),
            );
            let is_selected = selection.includes(recording, process);
            if !is_selected && forks.is_empty() {
                continue;
            }
            let usage = Usage::read(recording, process, *window.end())?;
            inherited.extend(forks.iter().filter_map(|child| Some((child.id, usage.rss.around(child.birth.time)?))));
            if is_selected {
                let usage = usage.since(*window.start());
                let end = recording.end_of(process);
                rss_sum.add(&usage.rss, end);
                pss_sum.add(&usage.pss, end);
                processes.push(ProcessMemory::new(
                    recording,
                    selection,
                    process,
                    &usage,
                    inherited.remove(&process.id),
                )?);
            }
        }
        let pss_peak = pss_sum.peak();
        let peak = pss_peak.or_else(|| rss_sum.peak()).map(|(time, bytes)| {
            let is_alive = |it: &&ProcessMemory| (it.process.birth.time..=recording.end_of(it.process)).contains(&time);
            let alive = processes.iter().filter(is_alive);
            let without_pss = alive.clone().filter(|it| it.peak_time.is_some() && it.peak_pss.is_none()).count();
            TreePeak { time, bytes, is_pss: pss_peak.is_some(), alive: alive.count(), without_pss }
        });
        Ok(Self { peak, processes })
    }
}

impl<'a> ProcessMemory<'a> {
    /// `inherited` is its parent's RSS at the fork.
    fn new(
        recording: &Recording,
        selection: &Selection,
        process: &'a Process,
        usage: &Usage,
        inherited: Option<u64>,
    ) -> io::Result<Self> {
        let part = recording.part_of(process);
        let (birth, end) = (process.birth.time, recording.end_of(process));
        let (from, to) = (birth.max(*selection.window().start()), end.min(*selection.window().end()));
        let is_seen = |start, end| part.captured().any(|stretch| stretch.0 <= start && end <= stretch.1);
        let is_born_here = matches!(process.birth.origin, Origin::Root | Origin::Fork | Origin::Vfork);
        let is_start_seen = is_born_here && from == birth && is_seen(birth, birth);

        let sampled_peak = usage.rss.peak();
        // The kernel's peak has what came between samples. Before an exec, a vfork child's is its parent's.
        let has_own_memory = process.birth.origin != Origin::Vfork || process.execs().next().is_some();
        let is_whole = is_start_seen && to == end && is_seen(birth, end) && has_own_memory;
        let peak_rss = sampled_peak.map(|(_, bytes)| bytes).max(process.snapshot.peak_rss_bytes.filter(|_| is_whole));

        let mut starts = Vec::new();
        if let Some((inherited, &(_, first))) = inherited.filter(|_| is_start_seen).zip(usage.rss.points.first()) {
            starts.push((birth, inherited.min(first)));
        }
        let execs = process.execs().skip(usize::from(!is_born_here)).map(|image| image.time);
        starts.extend(execs.filter(|&time| (from..=to).contains(&time) && is_seen(time, time)).map(|time| (time, 0)));
        let growth = Growth::of(&usage.rss, &starts);
        let total = growth.as_ref().zip(peak_rss).map(|(growth, peak)| peak.saturating_sub(growth.base));
        let stacks = match &growth {
            Some(growth) if total >= Some(MIN_GROWTH_BYTES) => stacks::during(recording, process, &growth.steps)?,
            _ => Vec::new(),
        };
        let start_up = (birth + MIN_START_UP_NS).saturating_sub(from);
        Ok(Self {
            process,
            peak_rss,
            peak_pss: usage.pss.peak().map(|(_, bytes)| bytes),
            peak_time: sampled_peak.map(|(time, _)| time),
            growth: total,
            late_growth: growth
                .filter(|_| sampled_peak.is_some())
                .map(|it| it.after(from + ((to - from) / 4).max(start_up))),
            stacks,
        })
    }
}
