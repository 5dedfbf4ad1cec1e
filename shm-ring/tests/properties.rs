//! The ring against random work, and against random damage.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use forkline_shm_ring::arena::{self, Announcement, Directory, Identity, Message, OnFull, Settings};
use forkline_shm_ring::{Geometry, LaneReader, LaneWriter, MAX_RECORD_WORDS, Owner, Ring};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const WORDS: usize = arena::MIN_RING_BYTES / 8;
const LANES: usize = 3;

#[derive(Clone, Debug)]
enum Step {
    Write { lane: usize, len: usize },
    Read { lane: usize, budget: usize },
    Scribble { at: usize, value: u64 },
}

fn honest_step() -> impl Strategy<Value = Step> {
    prop_oneof![
        3 => (0..LANES, prop_oneof![1..5usize, 1..300usize]).prop_map(|(lane, len)| Step::Write { lane, len }),
        1 => (0..LANES, 1..500usize).prop_map(|(lane, budget)| Step::Read { lane, budget }),
    ]
}

fn any_step() -> impl Strategy<Value = Step> {
    // Small values make plausible links, heads and lengths; the tables are at the low addresses.
    let scribble = (prop_oneof![0..96usize, 0..WORDS], prop_oneof![0..80u64, any::<u64>()]);
    prop_oneof![honest_step(), scribble.prop_map(|(at, value)| Step::Scribble { at, value })]
}

fn zeros(words: usize) -> Vec<AtomicU64> {
    (0..words).map(|_| AtomicU64::new(0)).collect()
}

type Records = [Vec<Vec<u64>>; LANES];

/// Runs the steps and then drains every lane. Returns what was written and what was read.
fn play(steps: &[Step]) -> (Records, Records) {
    let memory = zeros(WORDS);
    let ring = Ring::new(&memory).unwrap();
    let mut writers = [1, 2, 3].map(|tid| LaneWriter::open(&ring, Owner { tid, born: 0 }).unwrap());
    let mut readers = [0, 1, 2].map(|index| LaneReader::open(&ring, index));
    let mut scratch: Box<[u64; MAX_RECORD_WORDS]> = vec![0; MAX_RECORD_WORDS].try_into().unwrap();
    let (mut written, mut read) = (Records::default(), Records::default());
    let drain_all = (0..LANES).map(|lane| Step::Read { lane, budget: usize::MAX });
    for (serial, step) in steps.iter().cloned().chain(drain_all).enumerate() {
        match step {
            Step::Write { lane, len } => {
                let record: Vec<u64> = (0..len).map(|word| (serial << 32 | word << 16 | len) as u64).collect();
                if writers[lane].reserve(&ring, len) {
                    writers[lane].write(&ring, |put| record.iter().copied().for_each(put));
                    written[lane].push(record);
                }
            }
            Step::Read { lane, budget } => {
                let Some(reader) = &mut readers[lane] else { continue };
                if reader
                    .read(&ring, budget, &mut scratch, |records| read[lane].extend(records.map(<[u64]>::to_vec)))
                    .is_err()
                {
                    readers[lane] = None;
                }
            }
            Step::Scribble { at, value } => memory[at].store(value, Relaxed),
        }
    }
    (written, read)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_accepted_record_is_read_once_in_order(steps in prop::collection::vec(honest_step(), 0..200)) {
        let (written, read) = play(&steps);
        prop_assert_eq!(written, read);
    }

    #[test]
    fn scribbles_yield_only_well_framed_records(steps in prop::collection::vec(any_step(), 0..200)) {
        let (_, read) = play(&steps);
        for record in read.iter().flatten() {
            prop_assert_eq!(record.len() as u64, record[0] & forkline_shm_ring::LENGTH_MASK);
            prop_assert!(record.len() <= WORDS);
        }
    }

    #[test]
    fn a_ring_of_noise_is_read_in_bounded_work(noise in prop::collection::vec(0..70u64, WORDS)) {
        let memory: Vec<AtomicU64> = noise.into_iter().map(AtomicU64::new).collect();
        let ring = Ring::new(&memory).unwrap();
        let mut scratch: Box<[u64; MAX_RECORD_WORDS]> = vec![0; MAX_RECORD_WORDS].try_into().unwrap();
        prop_assert_eq!(ring.dropped(), None);
        for mut reader in ring.open_lanes().filter_map(|index| LaneReader::open(&ring, index)) {
            let mut words = 0;
            let _ = reader.read(&ring, usize::MAX, &mut scratch, |records| words += records.flatten().count());
            prop_assert!(words <= WORDS);
            reader.retire(&ring);
        }
    }
}

#[test]
fn the_longest_record_fits_while_every_lane_holds_a_block() {
    for bytes in (14..=24).map(|log| 1usize << log) {
        let memory = zeros(bytes / 8);
        let ring = Ring::new(&memory).unwrap();
        let Geometry { lanes, .. } = ring.geometry();
        let mut writers: Vec<_> =
            std::iter::from_fn(|| LaneWriter::open(&ring, Owner { tid: 1, born: 0 }).ok()).collect();
        assert_eq!(writers.len(), lanes);
        assert!(writers[0].reserve(&ring, ring.geometry().max_record_words()), "{bytes} bytes");
    }
}

#[test]
fn leave_to_sleep_covers_one_request_only() {
    let memory = zeros(WORDS);
    let ring = Ring::new(&memory).unwrap();
    let writer = LaneWriter::open(&ring, Owner { tid: 1, born: 0 }).unwrap();
    let mut reader = LaneReader::open(&ring, 0).unwrap();
    let first = writer.ask_to_sleep();
    assert!(!writer.may_sleep(first));
    reader.answer_sleeper(&ring, || true);
    assert!(writer.may_sleep(first));
    let second = writer.ask_to_sleep();
    reader.answer_sleeper(&ring, || false);
    assert!(!writer.may_sleep(second));
}

#[test]
fn a_freed_slot_is_the_next_one_claimed() {
    let settings = Settings { slots: 2, ring_bytes: 1 << 16, on_full: OnFull::Wait, cpu_clock: true, ticks_per_ms: 1 };
    let front = zeros(settings.front_bytes() / 8);
    let directory = Directory::new(&front, settings.slots).unwrap();
    assert_eq!([directory.claim(), directory.claim(), directory.claim()], [Some(0), Some(1), None]);
    let from = Identity { serial: 1, serial_is_own: true, pid: 2, parent_pid: 3, pid_namespace: 4, image: 5 };
    let announcement = Announcement { from, message: Message::Ring { bytes: 1 << 16 } };
    directory.post(1, announcement);
    assert_eq!([directory.read(0), directory.read(1)], [None, Some(announcement)]);
    directory.free(1);
    assert_eq!((directory.read(1), directory.claim()), (None, Some(1)));
}
