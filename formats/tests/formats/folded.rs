//! Folded stacks, from samples and from ranges.

use forkline_formats::export::folded::Stacks;
use forkline_formats::model::Status;
use forkline_formats::model::ThreadState::{OnCpu, Queued, Sleeping};
use forkline_formats::{Recording, Time};

use crate::sample_reports::python_job;
use crate::sampler::*;
use crate::support::{Recorder, Target, in_domain, pop, push};

fn ended(mut recorder: Recorder, mut target: Target, time: Time) -> Recording {
    recorder.flush_events(target.die(time)).ended(0, time, Status::Exited(0)).finish(time).open()
}

#[test]
fn a_python_thread_has_its_wall_samples_with_lines_added_up() {
    let lines = fold(&python_job().exit(110).open(), Stacks::Auto);
    let expected = [
        "app;main;[waiting] 40000",
        "app;main;f 10000",
        "app;main;f;g;f;deflate 20000",
        "app;main;f;g;f;read;sys_read;[waiting] 30000",
        "app;nap 1000",
        "app;nap;[queued] 50000",
        "app;nap;[waiting] 20000",
    ];
    assert_eq!(Vec::from_iter(lines.iter().map(|line| line.replace(" (a.py:1)", ""))), expected);
}

#[test]
fn another_thread_has_its_cpu_samples_or_else_says_that_it_has_none() {
    let mut app = Sampler::new();
    app.wall(100, 0, OnCpu, "").wall(100, 10, Queued, "").wall(100, 12, Sleeping, "main sys_read");
    app.cpu(100, 7, 7, "main work").cpu(100, 10, 3, "[kernel]").wall(101, 15, OnCpu, "");
    let expected = [
        "app;[not sampled] 5000",
        "app;[queued] 2000",
        "app;[kernel] 3000",
        "app;main;sys_read;[waiting] 8000",
        "app;main;work 7000",
    ];
    assert_eq!(fold(&app.exit(20).open(), Stacks::Auto), expected);
}

#[test]
fn a_process_with_ranges_keeps_them_unless_samples_are_asked_for() {
    let mut app = Sampler::new();
    app.recorder.flush_events(Target::new(0, 100).emit(100, [(MS, push("step", 0)), (3 * MS, pop(0))]));
    let recording = app.wall(100, 0, OnCpu, "main:2").exit(5).open();
    assert_eq!(fold(&recording, Stacks::Auto), ["app;step 2000"]);
    assert_eq!(fold(&recording, Stacks::Ranges), ["app;step 2000"]);
    assert_eq!(fold(&recording, Stacks::Samples), ["app;main (a.py:1) 5000"]);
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
    assert_eq!(fold(&ended(recorder, target, 11 * MS), Stacks::Auto), lines);
}

#[test]
fn ranges_nested_without_end_fold_without_overflowing_the_stack() {
    let (mut recorder, mut target) = (Recorder::new(), Target::new(0, 100));
    target.emit(100, (0..100_000).map(|depth| (Time::from(depth) + 1, push("r", depth))));
    recorder.root(0, 100, "job");
    let lines = fold(&ended(recorder, target, MS), Stacks::Auto);
    assert!(!lines.is_empty() && lines.iter().all(|line| line.matches(';').count() <= 4096));
}

#[test]
fn more_stacks_than_are_held_at_once_each_keep_their_time_and_their_caller() {
    const NAMES: u64 = 250_000;
    let (mut recorder, mut target) = (Recorder::new(), Target::new(0, 100));
    recorder.root(0, 100, "job");
    target.emit(100, [(MS, push("outer", 0))]);
    for n in 1..=NAMES {
        target.emit(100, [(MS + 3000 * n, push(&format!("n{n}"), 1)), (MS + 3000 * n + 1000, pop(1))]);
        if n % 10_000 == 0 {
            recorder.flush_events(&mut target);
        }
    }
    target.emit(100, [(1001 * MS, pop(0))]);
    let mut lines = fold(&ended(recorder, target, 1002 * MS), Stacks::Auto);
    let mut expected = Vec::from_iter((1..=NAMES).map(|n| format!("job;outer;n{n} 1")));
    expected.push("job;outer 750000".to_owned());
    lines.sort();
    expected.sort();
    assert!(lines == expected, "{} lines", lines.len());
}
