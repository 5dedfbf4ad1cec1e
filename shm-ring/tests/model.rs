//! Every interleaving, and every reordering that the memory model allows, of small writer and reader programs.

use std::sync::atomic::Ordering::Relaxed;

use forkline_shm_ring::{Geometry, LaneReader, LaneWriter, MAX_RECORD_WORDS, Owner, Ring};
use loom::sync::Arc;
use loom::thread;

struct Cell(loom::sync::atomic::AtomicU64);
forkline_shm_ring::impl_word!(Cell, 0);

struct Memory {
    words: Vec<Cell>,
    geometry: Geometry,
}

impl Memory {
    /// Blocks hold two words of records, so that nearly every record crosses a link.
    fn new(lanes: usize, blocks: usize) -> Arc<Self> {
        let geometry = Geometry { lanes, blocks, block_words: 3 };
        Arc::new(Self { words: (0..geometry.words()).map(|_| Cell(0.into())).collect(), geometry })
    }

    fn ring(&self) -> Ring<'_, Cell> {
        Ring::with_geometry(&self.words, self.geometry).unwrap()
    }
}

fn record(tid: u32, serial: u64, len: u64) -> Vec<u64> {
    (0..len).map(|word| u64::from(tid) << 40 | serial << 32 | word << 16 | len).collect()
}

/// Writes a record of each length that finds room, counts the others as dropped, and returns what it wrote.
fn produce(memory: &Memory, tid: u32, lengths: &[u64]) -> Vec<Vec<u64>> {
    let ring = memory.ring();
    let mut lane = LaneWriter::open(&ring, Owner { tid, born: 7 }).ok();
    let records = lengths.iter().zip(0..).map(|(&len, serial)| record(tid, serial, len));
    records.filter(|record| lane.as_mut().is_some_and(|lane| write(&ring, lane, record))).collect()
}

fn write<'a>(ring: &Ring<'a, Cell>, lane: &mut LaneWriter<'a, Cell>, record: &[u64]) -> bool {
    let fill = |cells: &[Cell]| cells.iter().zip(record).for_each(|(cell, &word)| cell.0.store(word, Relaxed));
    if lane.try_write(record.len(), fill) {
        return true;
    }
    let reserved = lane.reserve(ring, record.len());
    if reserved {
        lane.write(ring, |put| record.iter().copied().for_each(put));
    }
    reserved
}

struct Drain {
    lanes: Vec<(usize, LaneReader)>,
    seen: Vec<Vec<u64>>,
    scratch: Box<[u64; MAX_RECORD_WORDS]>,
}

impl Drain {
    fn new() -> Self {
        Self { lanes: Vec::new(), seen: Vec::new(), scratch: vec![0; MAX_RECORD_WORDS].try_into().unwrap() }
    }

    fn poll(&mut self, ring: &Ring<Cell>) {
        for index in ring.open_lanes() {
            if self.lanes.iter().all(|(known, _)| *known != index) {
                self.lanes.extend(LaneReader::open(ring, index).map(|reader| (index, reader)));
            }
        }
        for (_, reader) in &mut self.lanes {
            assert_eq!(reader.owner().born, 7);
            reader
                .read(ring, usize::MAX, &mut self.scratch, |records| self.seen.extend(records.map(<[u64]>::to_vec)))
                .unwrap();
        }
    }

    fn from(&self, tid: u32) -> Vec<Vec<u64>> {
        self.seen.iter().filter(|record| record[0] >> 40 == u64::from(tid)).cloned().collect()
    }
}

fn model(preemptions: usize, test: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(test);
}

fn spawn_producer(memory: &Arc<Memory>, tid: u32, lengths: &'static [u64]) -> thread::JoinHandle<Vec<Vec<u64>>> {
    let memory = memory.clone();
    thread::spawn(move || produce(&memory, tid, lengths))
}

#[test]
fn records_arrive_whole_and_in_order_through_recycled_blocks() {
    model(3, || {
        let memory = Memory::new(1, 2);
        let producer = spawn_producer(&memory, 1, &[1, 2, 2, 2]);
        let mut drain = Drain::new();
        drain.poll(&memory.ring());
        drain.poll(&memory.ring());
        let written = producer.join().unwrap();
        drain.poll(&memory.ring());
        assert!(written.len() >= 2);
        assert_eq!(drain.seen, written);
    });
}

#[test]
fn two_writers_never_share_a_lane_or_a_block() {
    model(2, || {
        let memory = Memory::new(2, 3);
        let producers = [1, 2].map(|tid| (tid, spawn_producer(&memory, tid, &[2, 2])));
        let mut drain = Drain::new();
        drain.poll(&memory.ring());
        let written = producers.map(|(tid, producer)| (tid, producer.join().unwrap()));
        drain.poll(&memory.ring());
        for (tid, records) in written {
            assert_eq!(drain.from(tid), records);
        }
    });
}

#[test]
fn a_failed_reservation_gives_its_blocks_to_the_other_writer() {
    model(2, || {
        let memory = Memory::new(2, 3);
        let greedy = spawn_producer(&memory, 1, &[9]);
        let modest = produce(&memory, 2, &[4]);
        assert!(greedy.join().unwrap().is_empty());
        let mut drain = Drain::new();
        drain.poll(&memory.ring());
        assert_eq!(drain.seen, modest);
    });
}

#[test]
fn a_retired_lane_starts_afresh_for_its_next_thread() {
    model(3, || {
        let memory = Memory::new(1, 2);
        let first = produce(&memory, 1, &[3]);
        let successor = spawn_producer(&memory, 2, &[2]);
        let mut drain = Drain::new();
        drain.poll(&memory.ring());
        drain.lanes.pop().unwrap().1.retire(&memory.ring());
        drain.poll(&memory.ring());
        let second = successor.join().unwrap();
        drain.poll(&memory.ring());
        assert_eq!((drain.from(1), drain.from(2)), (first, second));
    });
}

#[test]
fn nothing_is_unread_while_the_telltales_keep_their_values() {
    model(3, || {
        let memory = Memory::new(1, 2);
        let producer = spawn_producer(&memory, 1, &[1, 2]);
        let watched_words: Vec<_> = memory.ring().watched_words().collect();
        let mut drain = Drain::new();
        drain.poll(&memory.ring());
        let written = producer.join().unwrap();
        let has_changed = watched_words.iter().any(|&(at, value)| memory.words[at].0.load(Relaxed) != value);
        assert!(has_changed || drain.seen == written);
    });
}
