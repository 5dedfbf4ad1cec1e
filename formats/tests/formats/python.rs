//! Python samples at chosen times: the frames, the report and the folded stacks.

use forkline_formats::analysis::reports;
use forkline_formats::analysis::stats::{self, Query};
use forkline_formats::export::folded;
use forkline_formats::model::{Status, ThreadStack};
use forkline_formats::{Change, Kind, Recording, Selection, Time};

use crate::support::{Recorder, Target, in_domain, pop, push, timeline};

const MS: Time = 1_000_000;
const RUNNING: bool = true;
const WAITING: bool = false;

fn stack(tid: u32, is_running: bool, frames: &str) -> ThreadStack {
    ThreadStack { tid, is_running, frames: frames.split(' ').map(str::to_owned).collect(), name: None }
}

fn sampled(samples: &[(Time, &[ThreadStack])]) -> (Recorder, Target) {
    let (mut recorder, mut target) = (Recorder::new(), Target::new(0, 100));
    recorder.root(0, 100, "python").change(0, Change::PythonSampled).flush_notes(0);
    for (time, stacks) in samples {
        target.assembler.sample_stacks(Kind::PythonFrame, *time, stacks);
        recorder.flush_events(&mut target);
    }
    (recorder, target)
}

fn ended((mut recorder, mut target): (Recorder, Target), time: Time) -> Recording {
    recorder.flush_events(target.die(time)).ended(0, time, Status::Exited(0)).finish(time).open()
}

fn recursion() -> Recording {
    let samples: [(_, &[_]); 4] = [
        (10 * MS, &[stack(100, RUNNING, "main f")]),
        (20 * MS, &[stack(100, RUNNING, "main f g f")]),
        (40 * MS, &[stack(100, WAITING, "main f g f")]),
        (70 * MS, &[stack(100, WAITING, "main")]),
    ];
    ended(sampled(&samples), 110 * MS)
}

fn report(recording: &Recording, selection: Selection) -> Vec<String> {
    let table = reports::find("python_sum").unwrap().run(recording, &Query { selection, by_process: false }).unwrap();
    let mut out = Vec::new();
    stats::write_csv(&[table], &mut out).unwrap();
    String::from_utf8(out).unwrap().lines().skip(1).map(|line| line.replace("000000,", "ms,")).collect()
}

fn fold(recording: &Recording) -> Vec<String> {
    let mut out = Vec::new();
    folded::write(recording, &Selection::default(), &mut out, &mut |_| {}).unwrap();
    String::from_utf8(out).unwrap().lines().map(str::to_owned).collect()
}

#[test]
fn runs_of_equal_frames_merge_and_nest_strictly() {
    let samples: [(_, &[_]); 3] = [
        (100, &[stack(100, RUNNING, "main a x"), stack(101, WAITING, "run")]),
        (200, &[stack(100, RUNNING, "main a x")]),
        (300, &[stack(100, RUNNING, "main b x")]),
    ];
    let recording = ended(sampled(&samples), 400);
    let frames = [":run 101..201", ">>:x 103..301", ">:a 102..302", ">>:x 304..401", ">:b 303..402", ":main 101..403"];
    assert_eq!(timeline(&recording), frames);
    assert!(recording.tree().iter().all(|process| process.events == 0 && process.losses.unfinished == 0));
}

#[test]
fn frames_end_with_their_thread_or_when_sampling_stops() {
    let (recorder, mut target) = sampled(&[(100, &[stack(100, RUNNING, "main"), stack(101, WAITING, "run")])]);
    target.assembler.end_sampled_thread(101, 200);
    target.assembler.end_sampled_stacks(300);
    assert_eq!(timeline(&ended((recorder, target), 400)), [":run 101..201", ":main 101..301"]);
}

#[test]
fn a_cut_file_keeps_the_open_frames_and_does_not_count_them() {
    let spinning = [stack(100, RUNNING, "main spin")];
    let recording = sampled(&[(10 * MS, &spinning), (50 * MS, &spinning)]).0.flush_notes(50 * MS).open();
    assert_eq!(timeline(&recording), [">:spin 10000002..50000000?", ":main 10000001..50000000?"]);
    assert_eq!(report(&recording, Selection::default()), ["100.0,40ms,0,40ms,40ms,spin", "0.0,0,0,0,40ms,main"]);
    assert!(recording.tree().iter().all(|process| process.events == 0));
}

#[test]
fn the_report_counts_recursion_once_and_tells_running_from_waiting() {
    let rows = ["100.0,30ms,30ms,60ms,60ms,f", "0.0,0,40ms,40ms,100ms,main", "0.0,0,0,0,50ms,g"];
    assert_eq!(report(&recursion(), Selection::default()), rows);
}

#[test]
fn a_window_does_not_give_a_frame_the_time_of_children_outside_it() {
    let rows = report(&recursion(), Selection { from: Some(80 * MS), ..Selection::default() });
    let [row] = &rows[..] else { panic!("{rows:?}") };
    assert!(row.ends_with(",30ms,30ms,main"), "{row}");
}

#[test]
fn folded_stacks_have_own_times_in_microseconds() {
    let lines = [
        "python;main;[waiting] 40000",
        "python;main;f 10000",
        "python;main;f;g;f 20000",
        "python;main;f;g;f;[waiting] 30000",
    ];
    assert_eq!(fold(&recursion()), lines);
}

#[test]
fn ranges_fold_by_domain_and_their_names_cannot_break_a_line() {
    let (mut recorder, mut target) = (Recorder::new(), Target::new(0, 100));
    let records = [
        (MS, push("a;b\nc", 0)),
        (2 * MS, in_domain("io", push("", 0))),
        (3 * MS, push("step 12", 1)),
        (5 * MS, pop(1)),
        (9 * MS, pop(0)),
        (10 * MS, in_domain("io", pop(0))),
    ];
    target.emit(100, records);
    recorder.root(0, 100, "#job");
    let lines = [r"\x23job;a\x3bb\nc 6000", r"\x23job;a\x3bb\nc;step_12 2000", r"\x23job;io: 8000"];
    assert_eq!(fold(&ended((recorder, target), 11 * MS)), lines);
}

#[test]
fn ranges_nested_without_end_fold_without_overflowing_the_stack() {
    let (mut recorder, mut target) = (Recorder::new(), Target::new(0, 100));
    target.emit(100, (0..100_000).map(|depth| (Time::from(depth) + 1, push("r", depth))));
    recorder.root(0, 100, "job");
    let lines = fold(&ended((recorder, target), MS));
    assert!(!lines.is_empty() && lines.iter().all(|line| line.matches(';').count() <= 4096));
}
