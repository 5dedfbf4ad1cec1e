//! Samples on their way through the file: how long each holds, segments, merges, damage and forgery.

use std::sync::Arc;

use forkline_formats::assemble::SampleEncoder;
use forkline_formats::export::folded::Stacks;
use forkline_formats::model::ThreadState::{OnCpu, Sleeping};
use forkline_formats::model::{Frame, MAX_STACK_DEPTH, Measure, Status};
use forkline_formats::{Change, ProcessId};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use prost::encoding::encode_varint;

use crate::hostile::read_everything;
use crate::merge::merged_with_another;
use crate::sampler::*;
use crate::sqlite::Export;
use crate::support::*;

#[test]
fn a_wall_sample_holds_until_the_next_or_the_end_of_its_thread_or_process() {
    let mut app = Sampler::new();
    app.recorder.change(0, Change::ThreadStarted { tid: 101, time: MS, creator: None });
    app.recorder.change(0, Change::ThreadEnded { tid: 101, time: 30 * MS });
    app.recorder.change(0, Change::ThreadStarted { tid: 101, time: 60 * MS, creator: None });
    app.recorder.ended(0, 90 * MS, Status::Exited(0)).flush_notes(90 * MS);
    app.wall(101, 5, Sleeping, "old").wall(101, 70, OnCpu, "new").wall(100, 10, OnCpu, "").flush();
    app.wall(102, 15, OnCpu, "brief").wall(100, 20, Sleeping, "main sys_read").end(102, 25).flush();
    let expected = [
        "100|10|20|on CPU|",
        "100|20|90|sleeping|sys_read",
        "101|5|30|sleeping|old",
        "101|70|90|on CPU|new",
        "102|15|25|on CPU|brief",
    ];
    assert_eq!(wall_samples(&app.recorder.finish(200 * MS).open()), expected);
}

#[test]
fn a_sample_holds_to_the_end_of_a_file_that_was_cut_short() {
    let mut app = Sampler::new();
    app.wall(100, 10, Sleeping, "main").flush().recorder.flush_notes(5000 * MS);
    assert_eq!(wall_samples(&app.recorder.open()), ["100|10|5000|sleeping|main"]);
}

#[test]
fn a_repeated_wall_sample_is_dropped_unless_an_end_came_between() {
    let mut app = Sampler::new();
    app.wall(100, 10, Sleeping, "main").flush().wall(100, 20, Sleeping, "main").end(101, 20);
    assert!(app.encoder.flush().is_empty());
    app.end(100, 30).wall(100, 50, Sleeping, "main");
    assert_eq!(wall_samples(&app.exit(60).open()), ["100|10|30|sleeping|main", "100|50|60|sleeping|main"]);
}

#[test]
fn times_are_shifted_and_what_came_before_the_recording_is_cut_off() {
    let mut app = Sampler { encoder: SampleEncoder::new(ProcessId(0), 100, -100 * MS as i64), ..Sampler::new() };
    app.wall(100, 50, OnCpu, "a").wall(100, 90, OnCpu, "b").wall(100, 110, Sleeping, "c");
    let recording = app.cpu(100, 95, 1, "early").cpu(100, 103, 40, "across").exit(20).open();
    assert_eq!(wall_samples(&recording), ["100|0|10|on CPU|b", "100|10|20|sleeping|c"]);
    assert_eq!(fold(&recording, Stacks::Auto), ["app;across 3000", "app;c;[waiting] 10000"]);
}

/// After the notes come two samples chunks, then two more in a second segment, and the closing notes.
fn two_segments() -> Sampler {
    let mut app = Sampler::new();
    app.wall(100, 10, OnCpu, "main a").wall(101, 12, Sleeping, "idle").wall(100, 20, OnCpu, "main b").flush();
    app.wall(100, 30, OnCpu, "main c").wall(102, 31, OnCpu, "late").flush();
    app.restate(50).wall(102, 48, OnCpu, "later").wall(100, 60, OnCpu, "main d").flush();
    app.wall(100, 70, OnCpu, "main a").exit(80);
    app
}

const SECOND_SEGMENT: [&str; 5] = [
    "100|50|60|on CPU|c",
    "100|60|70|on CPU|d",
    "100|70|80|on CPU|a",
    "101|50|80|sleeping|idle",
    "102|50|80|on CPU|later",
];

#[test]
fn restating_counts_nothing_twice() {
    let expected = [
        "100|10|20|on CPU|a",
        "100|20|30|on CPU|b",
        "100|30|60|on CPU|c",
        "100|60|70|on CPU|d",
        "100|70|80|on CPU|a",
        "101|12|80|sleeping|idle",
        "102|31|48|on CPU|late",
        "102|48|80|on CPU|later",
    ];
    assert_eq!(wall_samples(&two_segments().recorder.open()), expected);
}

#[test]
fn a_segment_needs_no_earlier_chunk() {
    for discarded in [1..2, 1..3] {
        let mut recorder = two_segments().recorder;
        recorder.chunks.drain(discarded);
        let recording = recorder.open();
        assert_eq!(wall_samples(&recording), SECOND_SEGMENT);
        assert_eq!(recording.damage().warnings().count(), 0);
    }
}

fn with_damage(chunk: usize, byte: usize) -> Recorder {
    let mut recorder = two_segments().recorder;
    recorder.chunks[chunk][byte] ^= 1;
    recorder
}

#[test]
fn damage_costs_the_samples_up_to_the_next_segment_and_stretches_none() {
    let mut expected = [&["100|10|20|on CPU|a", "101|12|20|sleeping|idle"][..], &SECOND_SEGMENT].concat();
    expected.sort();
    assert_eq!(wall_samples(&with_damage(2, CHUNK_HEADER_BYTES + 5).open()), expected);
}

#[test]
fn a_damaged_last_chunk_stretches_no_sample_even_after_a_merge() {
    for byte in [10, CHUNK_HEADER_BYTES + 5] {
        let recorder = with_damage(4, byte);
        let samples = wall_samples(&recorder.open());
        assert!(samples.contains(&"101|12|60|sleeping|idle".to_owned()), "{samples:?}");
        assert!(!samples.iter().any(|sample| sample.ends_with("|d")), "{samples:?}");
        assert_eq!(wall_samples(&merged_with_another(&recorder).unwrap()), samples);
    }
}

#[test]
fn a_merge_moves_samples_with_their_process() {
    let mut app = Sampler::new();
    let recorder = app.wall(100, 10, OnCpu, "a").flush().wall(100, 20, Sleeping, "b").cpu(100, 15, 1, "a").exit(30);
    let merged = Export::new(&merged_with_another(recorder).unwrap(), &Default::default());
    let since_birth = |column: &str, table: &str| {
        merged.rows(&format!(
            "SELECT p.start, s.{column} - p.start FROM {table} s
             JOIN FORKLINE_PROCESSES p ON p.globalPid = s.globalTid >> 24 << 24 ORDER BY 2"
        ))
    };
    assert_eq!(since_birth("end", "FORKLINE_WALL_SAMPLES"), ["7|20000000", "7|30000000"]);
    assert_eq!(since_birth("timestamp", "FORKLINE_CPU_SAMPLES"), ["7|15000000"]);
}

#[test]
fn damage_to_another_process_leaves_an_idle_one_whole() {
    let mut app = Sampler::new();
    app.wall(100, 10, Sleeping, "idle").flush().recorder.fork(1, 200, (0, 100), MS);
    app.encoder = SampleEncoder::new(ProcessId(1), 200, 0);
    let recorder = app.wall(200, 20, OnCpu, "child").exit(90);
    recorder.chunks[2][CHUNK_HEADER_BYTES + 5] ^= 1;
    assert_eq!(wall_samples(&recorder.open()), ["100|10|90|sleeping|idle"]);
}

#[test]
fn a_deep_recursion_is_tiny_and_names_are_not_repeated() {
    let (mut app, deepest) = (Sampler::new(), vec![stack("descend_into_the_depths:3").remove(0); 900]);
    for step in 0..400 {
        app.add(100, 10 * step, Measure::Wall(OnCpu), deepest[..1 + (step as usize * 7919 + 899) % 900].to_vec());
        if step % 10 == 9 {
            app.flush();
        }
    }
    let recorder = app.exit(4000);
    assert!(recorder.bytes().len() < 10_000, "{} bytes", recorder.bytes().len());
    let has_name = |chunk: &&Vec<u8>| {
        String::from_utf8_lossy(&zstd::decode_all(&chunk[CHUNK_HEADER_BYTES..]).unwrap()).contains("descend")
    };
    assert_eq!(recorder.chunks.iter().filter(has_name).count(), 1);
    let rows = csv(&recorder.open(), "python_sum", &Default::default());
    assert_eq!(rows[1..], ["100.0,4000ms,0,4000ms,4000ms,descend_into_the_depths (a.py:1),4000ms,0"]);
}

#[test]
fn tables_start_afresh_when_functions_never_recur() {
    const FUNCTIONS: u64 = 20_000;
    let mut app = Sampler::new();
    app.wall(101, 0, Sleeping, "idle");
    for number in 0..FUNCTIONS {
        app.wall(100, number, OnCpu, &format!("main f{number:01000}"));
    }
    let recorder = app.exit(FUNCTIONS);
    let samples = wall_samples(&recorder.open());
    assert_eq!(samples.len() as u64, FUNCTIONS + 1);
    assert!((0..FUNCTIONS).zip(&samples).all(|(at, it)| *it == format!("100|{at}|{}|on CPU|f{at:01000}", at + 1)));
    recorder.chunks.remove(1);
    let rest = wall_samples(&recorder.open());
    assert!(rest.len() > 10_000 && rest.last().unwrap().ends_with("|20000|sleeping|idle"), "{}", rest.len());
}

#[test]
fn stacks_and_names_of_any_size_are_cut_to_fit() {
    let frame = |number| Arc::new(Frame::native(format!("{number}{}", "é".repeat(3000)), "lib.so"));
    let mut app = Sampler::new();
    let recording = app.add(100, 5, Measure::Cpu(MS), (0..10_000).map(frame).collect()).exit(10).open();
    let [line] = &fold(&recording, Stacks::Auto)[..] else { panic!("one sample is one line") };
    assert_eq!(line.matches(';').count(), MAX_STACK_DEPTH);
    assert!(line.starts_with("app;[truncated];1809é") && line.rsplit(';').next().unwrap().starts_with("9999é"));
    assert_eq!(recording.damage().skipped_bytes, 0);
}

/// A first chunk with the name `f`, one frame, these stacks, and a sample of the last.
fn forged(stacks: &[[u64; 2]]) -> Vec<u8> {
    let columns: [&[u64]; 8] =
        [&[1, b'f'.into()], &[0; 6], stacks.as_flattened(), &[100], &[1], &[0], &[stacks.len() as u64], &[]];
    let mut body = vec![0, 0];
    for column in columns {
        let mut bytes = Vec::new();
        column.iter().for_each(|&number| encode_varint(number, &mut bytes));
        encode_varint(bytes.len() as u64, &mut body);
        body.extend(bytes);
    }
    Forged { kind: 3, body, ..Forged::default() }.bytes()
}

#[test]
fn forged_stacks_that_loop_or_nest_without_end_are_damage() {
    let cases =
        [(vec![[1, 0]; 3], 1), (vec![[0, 0]], 0), (vec![[2, 0]], 0), (vec![[1, 1]], 0), (vec![[1, 0]; 100_000], 0)];
    for (stacks, samples) in cases {
        let mut app = Sampler::new();
        app.recorder.chunks.push(forged(&stacks));
        let recording = read_everything(app.exit(10));
        assert_eq!((wall_samples(&recording).len(), recording.damage().skipped_bytes == 0), (samples, samples == 1));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_edited_chunk_leaves_the_next_segment_readable(
        edits in vec((any::<Index>(), prop_oneof![any::<u8>(), 0..8_u8]), 1..4),
    ) {
        let mut app = Sampler::new();
        app.wall(100, 1, OnCpu, "main:2 f:3 g").cpu(100, 2, 1, "g h").wall(101, 3, Sleeping, "g").end(101, 4).flush();
        let recorder = app.restate(5).cpu(100, 9, 2, "intact").exit(10);
        let mut body = zstd::decode_all(&recorder.chunks[1][CHUNK_HEADER_BYTES..]).unwrap();
        edits.into_iter().for_each(|(at, byte)| *at.get_mut(&mut body) = byte);
        recorder.chunks[1] = Forged { kind: 3, first: MS, last: 4 * MS, body, ..Forged::default() }.bytes();
        let rows = csv(&read_everything(recorder), "cpu_sum", &Default::default());
        prop_assert!(rows.iter().any(|row| row.ends_with(",2ms,2ms,intact,lib.so")), "{rows:?}");
    }
}
