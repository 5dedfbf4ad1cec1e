//! No input makes the assembler, the reader, a merge or an exporter panic, or allocate by a forged length.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io;

use forkline_formats::analysis::reports;
use forkline_formats::file::merge;
use forkline_formats::{MAX_TIME, Recording, Selection, analysis, export};
use forkline_wire::{Domain, Kind, RawValue, Record, Text, ValueType};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use prost::encoding::encode_varint;

use crate::merge::merged_with_another;
use crate::support::*;
use crate::{cuda_sample, sample};

/// The largest body that a chunk may have.
const MAX_ALLOCATION: usize = 16 << 20;

thread_local! {
    static LARGEST_ALLOCATION: Cell<usize> = const { Cell::new(0) };
    /// The bytes that this thread has allocated and not freed, and the most that those have been.
    static LIVE_BYTES: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

fn count_live(bytes: isize) {
    let (live, peak) = LIVE_BYTES.get();
    LIVE_BYTES.set((live + bytes, peak.max(live + bytes)));
}

/// What `work` returns, and the most memory that it held at once.
pub fn with_peak_bytes<T>(work: impl FnOnce() -> T) -> (T, isize) {
    LIVE_BYTES.set((0, 0));
    (work(), LIVE_BYTES.get().1)
}

struct Watched;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST_ALLOCATION.set(LARGEST_ALLOCATION.get().max(layout.size()));
        count_live(layout.size() as isize);
        // SAFETY: the caller's promises are the ones that this needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count_live(-(layout.size() as isize));
        // SAFETY: `alloc` got the pointer from the same allocator.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watched = Watched;

/// Reads the file in every way, and checks what holds for any recording.
pub fn read_everything(recorder: &Recorder) -> Recording {
    LARGEST_ALLOCATION.set(0);
    let (recording, all) = (recorder.open(), Selection::default());
    assert!(events(&recording).iter().all(|(_, event)| event.start <= event.end && event.end <= MAX_TIME));
    analysis::tree::write(&recording, &Default::default(), io::sink(), Some(80)).unwrap();
    export::perfetto::write(&recording, &all, io::sink(), &mut |_| {}).unwrap();
    export::json::write(&recording, &all, io::sink(), &mut |_| {}).unwrap();
    export::sqlite::write(&recording, &all, tempfile::NamedTempFile::new().unwrap().path(), &mut |_| {}).unwrap();
    // Whether there is anything to fold depends on the file.
    let _ = export::folded::write(&recording, &all, export::folded::Stacks::Samples, io::sink(), &mut |_| {});
    reports::all_with_data(&recording, &Default::default()).unwrap();
    match merged_with_another(recorder) {
        Ok(merged) => assert!(events(&merged).len() > events(&recording).len()),
        Err(error) => assert!(matches!(error, merge::Error::TooFarApart), "{error}"),
    }
    assert!(LARGEST_ALLOCATION.get() <= MAX_ALLOCATION, "allocated {} bytes at once", LARGEST_ALLOCATION.get());
    recording
}

fn number() -> impl Strategy<Value = u64> {
    let limits = select(vec![u64::MAX, MAX_TIME, 1 << 17, 16 << 20]);
    prop_oneof![6 => 0..4_u64, 2 => 0..1000_u64, 1 => any::<u64>(), 1 => limits]
}

fn bytes() -> impl Strategy<Value = Vec<u8>> {
    vec(prop_oneof![3 => 0..14_u8, 1 => any::<u8>()], 0..40)
}

prop_compose! {
    /// A record of any kind with any parts, perhaps with a word overwritten.
    fn words()(
        (kind, value_type, wide) in (1..=15_u64, 0..=6_u64, any::<bool>()),
        (tick, arg, id, bits, handle) in (number(), number(), option::weighted(0.8, number()), number(), 0..3_u32),
        (fields, text) in (bytes(), bytes()),
        scribble in option::weighted(0.2, (any::<Index>(), number())),
    ) -> Vec<u64> {
        let record = Record {
            arg: arg as u32,
            id,
            value: ValueType::from_number(value_type).map(|of_type| RawValue { of_type, bits }),
            fields: &fields,
            domain: Domain { handle, name: b"domain" },
            text: Text { bytes: &text, wide, ..Text::EMPTY },
            ..Record::new(Kind::from_number(kind).unwrap())
        };
        let mut words = Vec::new();
        record.encode(tick, |word| words.push(word));
        if let Some((at, word)) = scribble {
            *at.get_mut(&mut words) = word;
        }
        words
    }
}

prop_compose! {
    fn forged()(
        (kind, process, events, open) in (0..5_u32, number(), number(), number()),
        raw_bytes in option::weighted(0.2, number().prop_map(|number| number as u32)),
        (first, last) in (number(), number()),
        columns in vec(vec(number(), 0..12), 0..9),
    ) -> Forged {
        let mut body = Vec::new();
        for column in columns {
            let mut bytes = Vec::new();
            column.into_iter().for_each(|number| encode_varint(number, &mut bytes));
            encode_varint(bytes.len() as u64, &mut body);
            body.extend(bytes);
        }
        let (process, events, open) = (process as u32, events as u32, open as u32);
        Forged { first: first.min(last), last, kind, process, events, open, raw_bytes, body }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_records_make_a_sound_recording(records in vec((1..4_u32, words(), 0..16), 0..60)) {
        let (mut recorder, mut target) = (Recorder::new(), Target::new(0, 1));
        recorder.root(0, 1, "app").flush_notes(0);
        LARGEST_ALLOCATION.set(0);
        for (tid, words, interruption) in records {
            let lane = target.lane(tid);
            let _ = target.assembler.feed(lane, &words, &mut Nanoseconds);
            match interruption {
                0 => _ = recorder.flush_events(&mut target),
                1 => _ = target.die(500),
                2 => target.assembler.caught_up(),
                _ => {}
            }
        }
        prop_assert!(LARGEST_ALLOCATION.get() <= MAX_ALLOCATION);
        let recording = read_everything(recorder.flush_events(target.die(1000)).finish(1000));
        let counted = events(&recording).iter().filter(|(label, _)| label.kind.is_counted()).count() as u64;
        prop_assert_eq!(counted, target.assembler.events());
        prop_assert_eq!(recording.damage().warnings().count(), 0);
    }

    #[test]
    fn random_chunks_leave_the_others_readable(chunks in vec(forged(), 1..6)) {
        let mut recorder = sample::recorder();
        let intact = events(&recorder.open());
        recorder.chunks.splice(1..1, chunks.iter().map(Forged::bytes));
        let found = events(&read_everything(&recorder));
        prop_assert!(intact.iter().all(|event| found.contains(event)));
    }

    #[test]
    fn edited_cuda_events_are_survived(edits in vec((any::<Index>(), prop_oneof![any::<u8>(), 0..16_u8]), 1..4)) {
        let mut recorder = cuda_sample::recorder();
        let mut body = zstd::decode_all(&recorder.chunks[0][CHUNK_HEADER_BYTES..]).unwrap();
        edits.into_iter().for_each(|(at, byte)| *at.get_mut(&mut body) = byte);
        recorder.chunks.insert(0, Forged { kind: 2, process: 1, last: 1000, body, ..Forged::default() }.bytes());
        let recording = read_everything(&recorder);
        let tables = reports::all_with_data(&recording, &Default::default()).unwrap();
        prop_assert_eq!(tables.iter().filter(|table| table.report.name.contains("gpu")).count(), 5);
    }

    #[test]
    fn edited_bodies_with_valid_checksums_are_survived(
        chunk in 0..3_usize,
        edits in vec((any::<Index>(), prop_oneof![any::<u8>(), b'0'..=b'9', 0..8_u8], 1..20_usize), 1..4),
        open in 0..3_u32,
    ) {
        let mut recorder = sample::recorder();
        let mut body = zstd::decode_all(&recorder.chunks[chunk][CHUNK_HEADER_BYTES..]).unwrap();
        for (at, byte, copies) in edits {
            let at = at.index(body.len());
            // Notes may change in length. Columns would then fail at the first check.
            body.splice(at..=at, vec![byte; if chunk == 0 { copies } else { 1 }]);
        }
        let kind = if chunk == 0 { 1 } else { 2 };
        recorder.chunks.insert(chunk + 1, Forged { kind, open, last: 1000, body, ..Forged::default() }.bytes());
        prop_assert!(events(&read_everything(&recorder)).len() as u64 >= sample::EVENTS);
    }
}
