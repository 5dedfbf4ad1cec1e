//! Recordings by earlier versions, which stored each Python frame as an event.

use forkline_formats::analysis::stats::Query;
use forkline_formats::export::folded::Stacks;
use forkline_formats::model::Status;
use forkline_formats::{Change, Kind, Recording};
use forkline_wire::ValueType;
use prost::encoding::encode_varint;

use crate::sampler::{MS, between, csv, fold};
use crate::support::{Forged, Recorder, Target, pop, push};

/// Each frame is a one-letter name, a depth, and a start, an end and a running time in milliseconds, in order of end.
fn recorded(frames: &[(u8, u64, [u64; 3])]) -> Recording {
    const HAS_VALUE: u64 = 4;
    let mut columns = [const { Vec::new() }; 7];
    let [labels, threads, label_of, shapes, ends, durations, extras] = &mut columns;
    labels.extend((b'a'..=b'z').flat_map(|name| [Kind::PythonFrame as u64, 0, 0, 0, 1, name.into()]));
    threads.extend([100, frames.len() as u64]);
    let mut last = 0;
    for &(name, depth, times) in frames {
        let [start, end, running] = times.map(|ms| ms * MS);
        label_of.push((name - b'a').into());
        shapes.push(depth << 4 | HAS_VALUE);
        ends.push((end - std::mem::replace(&mut last, end)) << 1);
        durations.push(end - start);
        extras.extend([ValueType::U64 as u64, running]);
    }
    let mut body = Vec::new();
    for column in columns {
        let mut bytes = Vec::new();
        column.into_iter().for_each(|number| encode_varint(number, &mut bytes));
        encode_varint(bytes.len() as u64, &mut body);
        body.extend(bytes);
    }
    let mut recorder = Recorder::new();
    recorder.root(0, 100, "python").change(0, Change::PythonSampled).flush_notes(0);
    recorder.flush_events(Target::new(0, 100).emit(100, [(MS, push("step", 0)), (2 * MS, pop(0))]));
    recorder.chunks.push(Forged { kind: 2, last, body, ..Forged::default() }.bytes());
    recorder.ended(0, last, Status::Exited(0)).finish(last).open()
}

fn recursion() -> Recording {
    recorded(&[(b'f', 3, [20, 70, 20]), (b'g', 2, [20, 70, 20]), (b'f', 1, [10, 70, 30]), (b'm', 0, [10, 110, 30])])
}

#[test]
fn the_report_is_as_it_was_and_lacks_what_was_not_recorded() {
    let rows = ["100.0,30ms,30ms,60ms,60ms,f,,", "0.0,0,40ms,40ms,100ms,m,,", "0.0,0,0,0,50ms,g,,"];
    assert_eq!(csv(&recursion(), "python_sum", &Query::default())[1..], rows);
    for report in ["python_line_sum", "cpu_sum"] {
        assert_eq!(csv(&recursion(), report, &Query::default()).len(), 1);
    }
}

#[test]
fn a_window_does_not_give_a_frame_the_time_of_children_outside_it() {
    let rows = csv(&recursion(), "python_sum", &Query { selection: between(80, 200), ..Query::default() });
    assert!(rows.len() == 2 && rows[1].ends_with(",30ms,30ms,m,,"), "{rows:?}");
}

#[test]
fn the_frames_are_folded_before_any_ranges() {
    let lines =
        ["python;m;[waiting] 40000", "python;m;f 10000", "python;m;f;g;f 20000", "python;m;f;g;f;[waiting] 30000"];
    assert_eq!(fold(&recursion(), Stacks::Auto), lines);
    assert_eq!(fold(&recursion(), Stacks::Ranges), ["python;step 1000"]);
}

/// At each depth a whole descent has ended before the next begins, which is the worst case for reading in file order.
#[test]
fn a_deep_recursion_takes_memory_for_its_distinct_stacks_alone() {
    const DEPTH: u64 = 400;
    let mut frames = Vec::new();
    for top in 1..DEPTH {
        frames.extend((top..DEPTH).rev().map(|depth| (b'f', depth, [top, top + 1, 1])));
    }
    frames.extend((0..DEPTH - 1).rev().map(|depth| (b'f', depth, [depth + 1, DEPTH, DEPTH - depth - 1])));
    let recording = recorded(&frames);
    let (rows, peak) = crate::hostile::with_peak_bytes(|| csv(&recording, "python_sum", &Query::default()));
    assert_eq!(rows[1..], ["100.0,399ms,0,399ms,399ms,f,,"]);
    // Nearly all of this is the one batch of events.
    assert!(peak < 32 << 20, "{peak} bytes");
}
