//! Adds up ranges, timed calls and kernels by name.

use std::hash::BuildHasher;
use std::io;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::critical::CriticalPath;
use super::intervals::Intervals;
use super::states::States;
use super::{Run, intervals};
use crate::analysis::diff::item::{Amount, Key, Kind};
use crate::file::Recording;
use crate::model::{self, Event, Label, Process};

/// Ranges that nest more deeply, or in more threads and domains, keep the time of those inside them as their own.
const MAX_DEPTH: usize = 256;
const MAX_NESTS: usize = 4096;
/// Which range a thread was in when it lost its CPU or blocked is known to about the time between samples.
const STATE_PERIOD_NS: f64 = 5e6;

pub(super) fn read(
    recording: &Recording,
    process: &Process,
    states: &States,
    path: &CriticalPath,
    run: &mut Run,
) -> io::Result<()> {
    if process.events == 0 {
        return Ok(());
    }
    let mut nests = FxHashMap::<(u32, u64), Nest>::default();
    let mut stalls = FxHashMap::<u32, Intervals>::default();
    let resolution = Intervals::resolution(recording.end(), process.threads.len());
    recording.read_timeline(process, |batch| {
        let describe = |label: &Label| Some((kind_of(label)?, FxBuildHasher.hash_one((label.kind, &label.domain))));
        let labels = Vec::from_iter(batch.labels.iter().map(describe));
        let mut amounts = vec![Amount::default(); labels.len()];
        for event in &batch.events {
            if batch.label(event).kind == model::Kind::Stall {
                stalls.entry(event.tid).or_default().add(event.start, event.end, event.duration() as f64, resolution);
            }
            let Some((kind, nest)) = labels[event.label as usize] else { continue };
            let mut amount = if kind == Kind::Kernel { on_gpu(event) } else { on_thread(process, event, states, path) };
            if let Some(stalls) = stalls.get(&event.tid).filter(|_| kind != Kind::Kernel) {
                amount.slack += stalls.within(event.start, event.end);
            }
            amount.slices = intervals::slices(event.start, event.end, recording.end());
            let is_nested = batch.label(event).kind.shape() == model::Shape::Range;
            if is_nested && (nests.len() < MAX_NESTS || nests.contains_key(&(event.tid, nest))) {
                nests.entry((event.tid, nest)).or_default().close(event.depth as usize, &mut amount);
            }
            amounts[event.label as usize] += amount;
        }
        for ((label, described), amount) in batch.labels.iter().zip(labels).zip(amounts) {
            let Some((kind, _)) = described.filter(|_| amount.count > 0) else { continue };
            if kind == Kind::Kernel {
                *run.gpu.get_or_insert_default() += Amount { count: 0, squares: 0.0, ..amount };
            }
            run.add(Key::new(kind, &label.name, &label.domain), amount);
        }
        io::Result::Ok(())
    })
}

fn kind_of(label: &Label) -> Option<Kind> {
    match label.kind {
        model::Kind::PushPop | model::Kind::StartEnd => Some(Kind::Range),
        model::Kind::HookedCall | model::Kind::PythonCall => Some(Kind::Call),
        model::Kind::Kernel => Some(Kind::Kernel),
        _ => None,
    }
}

fn on_gpu(event: &Event) -> Amount {
    let time = event.duration() as f64;
    Amount { count: 1, time, own: time, squares: time * time, ..Amount::default() }
}

fn on_thread(process: &Process, event: &Event, states: &States, path: &CriticalPath) -> Amount {
    let (&Event { tid, start, end, .. }, duration) = (event, event.duration() as f64);
    let [queued, sleeping, blocked] = match states.of(tid) {
        Some(thread) => [&thread.queued, &thread.sleeping, &thread.waiting].map(|it| it.within(start, end)),
        None => [0.0; 3],
    };
    // A wait at which the path stops is for the clock, a file or the world outside, and not for another thread.
    let on_path = path.blocked_ns(process.id, tid, start, end);
    let (time, waiting) = (duration - queued, (blocked - (on_path - sleeping).max(0.0)).max(0.0));
    let cpu = (time - (sleeping + blocked).max(on_path)).max(0.0);
    Amount {
        count: 1,
        time,
        queued,
        cpu,
        waiting,
        on_path,
        own: time - waiting,
        own_cpu: cpu,
        squares: duration * duration,
        variance: queued.min(STATE_PERIOD_NS) * STATE_PERIOD_NS,
        ..Amount::default()
    }
}

/// For each depth, the own time and the CPU time of the ranges that have ended there since one ended further out.
#[derive(Default)]
struct Nest(Vec<[f64; 2]>);

impl Nest {
    /// Takes out of a range's own time that of the ranges inside it, which have come before it.
    fn close(&mut self, depth: usize, amount: &mut Amount) {
        if depth < MAX_DEPTH {
            let [inner, inner_cpu] = self.0.get(depth + 1).copied().unwrap_or_default();
            self.0.resize(depth + 1, [0.0; 2]);
            self.0[depth] = [self.0[depth][0] + amount.own, self.0[depth][1] + amount.own_cpu];
            (amount.own, amount.own_cpu) = (amount.own - inner, amount.own_cpu - inner_cpu);
        }
    }
}
