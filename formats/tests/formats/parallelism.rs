//! The `parallelism` report.

use forkline_formats::analysis::stats::Query;
use forkline_formats::model::{ProcessSnapshot, Status};
use forkline_formats::{Change, Note, Selection, Session};

use crate::sampler::csv;
use crate::support::*;

const MS: u64 = 1_000_000;

/// Brief probes take turns for 2 s, four compiles run for 4 s, nothing for 1 s, and then the linker alone for 3 s.
fn build() -> Recorder {
    let mut recorder = Recorder::new();
    recorder.note(Note::Session(Session { cpus: Some(8), ..Session::default() })).root(0, 100, "make");
    recorder.fork(1, 101, (0, 100), 0).exec(1, 1, "sh configure").ended(1, 2000 * MS, Status::Exited(0));
    let probes = (0..200).map(|number| (1, "probe", 10 * number, 10));
    let steps = probes.chain([(0, "cc", 2000, 4000); 4]).chain([(0, "ld -o app", 7000, 3000)]);
    for (id, (parent, command, start, ms)) in (2..).zip(steps) {
        recorder.fork(id, 100 + id, (parent, 100 + parent), start * MS).exec(id, start * MS, command);
        recorder.change(id, Change::Snapshot(ProcessSnapshot { cpu_ns: Some(ms * MS), ..ProcessSnapshot::default() }));
        recorder.ended(id, (start + ms) * MS, Status::Exited(0));
    }
    recorder.ended(0, 10_000 * MS, Status::Exited(0)).finish(10_000 * MS);
    recorder
}

#[test]
fn a_build_has_serial_parallel_idle_and_lone_stretches() {
    let expected = [
        "0,2000ms,20.0,1.0,1.0,8,serial,101,configure",
        "2000ms,4000ms,40.0,4.0,4.0,8,parallel,100,make",
        "6000ms,1000ms,10.0,0.0,0.0,8,idle,,",
        "7000ms,3000ms,30.0,1.0,1.0,8,alone,306,ld -o app",
    ];
    assert_eq!(csv(&build().open(), "parallelism", &Query::default())[1..], expected);
}

#[test]
fn stretches_are_cut_to_the_window() {
    let selection = Selection { from: Some(8000 * MS), to: Some(9000 * MS), ..Selection::default() };
    let rows = csv(&build().open(), "parallelism", &Query { selection, ..Query::default() });
    assert_eq!(rows[1..], ["8000ms,1000ms,100.0,1.0,1.0,8,alone,306,ld -o app"]);
}
