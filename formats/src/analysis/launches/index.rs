//! Tells what work a thread launched between two times, and takes about 10 bytes for each launch.
//!
//! Launches come nearly in order. They are sorted into runs, and a run is packed in blocks of varints. Each run and
//! each block knows its total, so a question unpacks only the blocks at its two ends.

use std::ops::RangeInclusive;

use prost::encoding::{decode_varint, encode_varint};
use rustc_hash::FxHashMap;

use crate::model::Time;

const RUN_LAUNCHES: usize = if cfg!(test) { 100 } else { 1 << 15 };
const BLOCK_LAUNCHES: usize = 32;

/// One or more GPU operations, from the first start to the last end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Work {
    pub start: Time,
    pub end: Time,
    pub operations: u64,
}

impl Work {
    pub fn combine(self, other: Option<Self>) -> Self {
        let Some(Self { start, end, operations }) = other else { return self };
        Self { start: start.min(self.start), end: end.max(self.end), operations: operations + self.operations }
    }
}

pub(super) fn total(all: impl Iterator<Item = Work>) -> Option<Work> {
    all.reduce(|sum, work| work.combine(Some(sum)))
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Launch {
    pub tid: u32,
    pub time: Time,
    pub work: Work,
}

/// The launches from the time `first` to the time `last`.
struct Stretch<T> {
    first: Time,
    last: Time,
    total: Work,
    parts: T,
}

/// A block's `parts` is the offset of its launches in its run's bytes.
type Block = Stretch<usize>;
type Run = Stretch<(Vec<Block>, Vec<u8>)>;

impl<T> Stretch<T> {
    /// `launches` are in order, and there is at least one.
    fn new(launches: &[Launch], parts: T) -> Self {
        let total = total(launches.iter().map(|launch| launch.work)).expect("there is a launch");
        Self { first: launches[0].time, last: launches[launches.len() - 1].time, total, parts }
    }

    fn work(&self, times: &RangeInclusive<Time>, of_parts: impl FnOnce() -> Option<Work>) -> Option<Work> {
        if self.last < *times.start() || self.first > *times.end() {
            None
        } else if times.contains(&self.first) && times.contains(&self.last) {
            Some(self.total)
        } else {
            of_parts()
        }
    }
}

#[derive(Default)]
pub(super) struct Builder {
    unsorted: Vec<Launch>,
    runs: FxHashMap<u32, Vec<Run>>,
}

impl Builder {
    pub fn add(&mut self, launch: Launch) {
        match self.unsorted.last_mut().filter(|last| (last.tid, last.time) == (launch.tid, launch.time)) {
            Some(same_graph) => same_graph.work = launch.work.combine(Some(same_graph.work)),
            None => self.unsorted.push(launch),
        }
        if self.unsorted.len() == RUN_LAUNCHES {
            self.end_runs();
        }
    }

    pub fn finish(mut self) -> LaunchIndex {
        self.end_runs();
        LaunchIndex(self.runs)
    }

    fn end_runs(&mut self) {
        self.unsorted.sort_by_key(|launch| (launch.tid, launch.time));
        for launches in self.unsorted.chunk_by(|a, b| a.tid == b.tid) {
            let mut bytes = Vec::new();
            let blocks = launches.chunks(BLOCK_LAUNCHES).map(|launches| pack(launches, &mut bytes)).collect();
            bytes.shrink_to_fit();
            self.runs.entry(launches[0].tid).or_default().push(Run::new(launches, (blocks, bytes)));
        }
        self.unsorted.clear();
    }
}

fn pack(launches: &[Launch], bytes: &mut Vec<u8>) -> Block {
    let block = Block::new(launches, bytes.len());
    let mut last_time = block.first;
    encode_varint(launches.len() as u64, bytes);
    for &Launch { time, work: Work { start, end, operations }, .. } in launches {
        for number in [time - last_time, start - block.total.start, end - start, operations] {
            encode_varint(number, bytes);
        }
        last_time = time;
    }
    block
}

fn unpack(block: &Block, bytes: &[u8]) -> impl Iterator<Item = (Time, Work)> {
    let (mut bytes, mut time, earliest) = (&bytes[block.parts..], block.first, block.total.start);
    let mut next = move || decode_varint(&mut bytes).expect("`pack` wrote it");
    (0..next()).map(move |_| {
        time += next();
        let start = earliest + next();
        (time, Work { start, end: start + next(), operations: next() })
    })
}

pub(super) struct LaunchIndex(FxHashMap<u32, Vec<Run>>);

impl LaunchIndex {
    /// All the work that the thread `tid` launched within `times`.
    pub fn work(&self, tid: u32, times: RangeInclusive<Time>) -> Option<Work> {
        let of_block = |block: &Block, bytes| {
            let launches = unpack(block, bytes).take_while(|(time, _)| time <= times.end());
            total(launches.filter(|(time, _)| time >= times.start()).map(|(_, work)| work))
        };
        total(self.0.get(&tid)?.iter().filter_map(|run| {
            run.work(&times, || {
                let (blocks, bytes) = &run.parts;
                let from = blocks.partition_point(|block| block.last < *times.start());
                let blocks = blocks[from..].iter().take_while(|block| block.first <= *times.end());
                total(blocks.filter_map(|block| block.work(&times, || of_block(block, bytes))))
            })
        }))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn it_agrees_with_looking_at_every_launch(
            launches in vec((0..2u32, 0..60u64, 0..crate::model::MAX_TIME, 0..1000u64, 1..300u64), 0..500),
            questions in vec((0..3u32, 0..300u64, 0..300u64), 20),
        ) {
            let launch = |(order, (tid, delay, start, length, operations)): (u64, (_, u64, u64, u64, _))| {
                Launch { tid, time: order / 2 + delay, work: Work { start, end: start + length, operations } }
            };
            let (launches, mut builder) = (Vec::from_iter((0..).zip(launches).map(launch)), Builder::default());
            for &launch in &launches {
                builder.add(launch);
            }
            let index = builder.finish();
            for (tid, from, length) in questions {
                let inside = launches.iter().filter(|it| it.tid == tid && (from..=from + length).contains(&it.time));
                prop_assert_eq!(index.work(tid, from..=from + length), total(inside.map(|it| it.work)));
            }
        }
    }
}
