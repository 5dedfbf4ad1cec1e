//! The Perfetto export, as Perfetto's own trace processor sees it.

use std::path::Path;
use std::process::Command;

use forkline_formats::{Change, Selection, export};
use serde_json::{Value as Json, json};

use crate::sample;
use crate::support::*;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/support/trace-query.cjs");
const COMPLAINTS: &str = "SELECT name, value FROM stats WHERE severity IN ('error', 'data_loss') AND value > 0";

/// Checks that the export loads with no complaint, and that each query gives its rows.
pub fn check(recorder: &Recorder, selection: &Selection, expectations: &[(&str, Json)]) {
    let trace = tempfile::NamedTempFile::new().unwrap();
    export::perfetto::write(&recorder.open(), selection, &trace, &mut |_| {}).unwrap();
    check_trace(trace.path(), expectations);
}

/// The same for a file in any format that the trace processor reads.
pub fn check_trace(trace: &Path, expectations: &[(&str, Json)]) {
    needs!(["nodejs"]);
    let engine = std::env::var_os("FORKLINE_TEST_PERFETTO").unwrap_or_default();
    skip_unless!(!engine.is_empty(), "it needs Perfetto's trace processor, from tests/requirements.txt");
    let expectations = [&[(COMPLAINTS, json!([]))], expectations].concat();
    let mut node = Command::new("node");
    node.arg(SCRIPT).arg(engine).arg(trace).args(expectations.iter().map(|(sql, _)| sql));
    let output = node.output().expect("node runs the trace processor");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let answers: Vec<Json> = serde_json::Deserializer::from_slice(&output.stdout).into_iter().flatten().collect();
    assert_eq!(answers.len(), expectations.len());
    for ((sql, expected), answer) in expectations.iter().zip(answers) {
        assert_eq!(answer.to_string(), expected.to_string(), "{sql}");
    }
}

#[test]
fn each_event_is_under_its_own_process_and_thread() {
    let processes = (
        "SELECT pid, name, start_ts FROM process WHERE pid > 0 ORDER BY upid",
        json!([[100, "app.py", null], [200, "[rank 3] worker", 300], [200, "gzip out", 500], [200, "remote", 5]]),
    );
    let threads = (
        "SELECT tid, thread.name FROM thread JOIN process USING (upid) WHERE pid = 100 ORDER BY tid",
        json!([[100, "python"], [101, "loader"]]),
    );
    let on_threads = (
        "SELECT process.name, pid, tid, category, slice.name, ts, dur, depth FROM slice
         JOIN thread_track ON thread_track.id = track_id JOIN thread USING (utid) JOIN process USING (upid)
         WHERE category != 'forkline' ORDER BY ts",
        json!([
            ["remote", 200, 201, "nvtx", "early", 7, 0, 0],
            ["app.py", 100, 100, "nvtx", "step", 100, 600, 0],
            ["app.py", 100, 100, "nvtx", "reduce", 110, 20, 1],
            ["app.py", 100, 100, "io", "read", 120, 20, 0],
            ["app.py", 100, 100, "nvtx", "tick", 170, 0, 1],
            ["app.py", 100, 101, "nvtx:forkline", "impostor", 250, 0, 0],
            ["[rank 3] worker", 200, 200, "io", "work", 310, 90, 0],
            ["[rank 3] worker", 200, 200, "io", "doomed", 320, 80, 1],
            ["[rank 3] worker", 200, 201, "nvtx", "first", 330, 0, 0],
            ["gzip out", 200, 201, "nvtx", "second", 520, 0, 0],
            ["remote", 200, 201, "nvtx", sample::HOSTILE_NAME, 900, 0, 0],
        ]),
    );
    let overlapping = (
        "SELECT pid, slice.name, ts, dur, depth FROM slice JOIN process_track ON process_track.id = track_id
         JOIN process USING (upid) WHERE category != 'forkline' ORDER BY ts",
        json!([[100, "request a", 180, 20, 0], [100, "request b", 190, 50, 0], [100, "request c", 210, 790, 0]]),
    );
    let counters = (
        "SELECT pid, track.name, ts, value FROM counter JOIN process_counter_track track ON track.id = track_id
         JOIN process USING (upid) ORDER BY 2",
        json!([[100, "io:queue.shape[0]", 230, 4], [100, "io:queue.shape[1]", 230, 8], [100, "loss", 220, 0.5]]),
    );
    check(&sample::recorder(), &Selection::default(), &[processes, threads, on_threads, overlapping, counters]);
}

#[test]
fn attributes_are_arguments() {
    let args = (
        "SELECT name, key, display_value FROM slice JOIN args USING (arg_set_id)
         WHERE name IN ('reduce', 'read', 'request b', 'doomed') AND key GLOB 'debug.*' ORDER BY ts, key",
        json!([
            ["reduce", "debug.fields.op", "sum"],
            ["reduce", "debug.fields.shape[0]", "4"],
            ["reduce", "debug.fields.shape[1]", "8"],
            ["read", "debug.category", "2"],
            ["read", "debug.category_name", "disk"],
            ["read", "debug.color", "#ff0080ff"],
            ["read", "debug.value", "-7"],
            ["request b", "debug.end_tid", "101"],
            ["request b", "debug.start_tid", "100"],
            ["doomed", "debug.unfinished", "true"],
        ]),
    );
    check(&sample::recorder(), &Selection::default(), &[args]);
}

#[test]
fn lives_execs_forks_and_stalls_are_forklines_own() {
    let own = (
        "SELECT name, ts, dur, depth, extract_arg(arg_set_id, 'debug.status') FROM slice
         WHERE category = 'forkline' ORDER BY ts, id",
        json!([
            ["app.py", 0, 1000, 0, "exit 0"],
            ["exec sh", 1, 9, 1, null],
            ["remote", 5, 995, 0, "still running"],
            ["exec remote", 5, 995, 1, null],
            ["exec python", 10, 990, 1, null],
            ["waiting for forkline: event buffer full", 150, 10, 1, null],
            ["fork", 300, 0, 1, null],
            ["[rank 3] worker", 300, 100, 0, "killed by SIGKILL"],
            ["fork", 500, 0, 1, null],
            ["gzip out", 500, 100, 0, "exit 1"],
            ["exec gzip", 510, 90, 1, null],
        ]),
    );
    let arrows = (
        "SELECT tail.name, tail.ts, head.name FROM flow JOIN slice tail ON tail.id = slice_out
         JOIN slice head ON head.id = slice_in ORDER BY 2",
        json!([["fork", 300, "[rank 3] worker"], ["fork", 500, "gzip out"]]),
    );
    check(&sample::recorder(), &Selection::default(), &[own, arrows]);
}

#[test]
fn a_selection_leaves_no_loose_arrows() {
    let slices = ("SELECT name FROM slice WHERE category != 'forkline'", json!([["second"]]));
    let selection = Selection { pids: vec![200], from: Some(450), to: Some(800), ..Selection::default() };
    check(&sample::recorder(), &selection, &[slices, ("SELECT count(*) FROM flow", json!([[0]]))]);
}

#[test]
fn every_holder_of_a_pid_or_tid_is_distinct() {
    let mut recorder = Recorder::new();
    let mut expected = Vec::new();
    for id in 0..5 {
        let (mut target, program) = (Target::new(id, 1), format!("program{id}"));
        recorder.root(id, 1, &program);
        target.emit(1, [(u64::from(id) * 100 + 2, mark("m"))]);
        expected.push(json!([1, program, 1, program]));
        for time in (1..=5).map(|turn| u64::from(id) * 100 + turn * 10) {
            recorder.change(id, Change::ThreadStarted { tid: 2, time, creator: None });
            recorder.change(id, Change::ThreadComm { tid: 2, name: time.to_string() });
            target.emit(2, [(time + 1, mark("m"))]);
            expected.push(json!([1, program, 2, time.to_string()]));
        }
        recorder.flush_notes(0).flush_events(&mut target);
    }
    let marks = "SELECT pid, process.name, tid, thread.name FROM slice JOIN thread_track ON thread_track.id = track_id
                 JOIN thread USING (utid) JOIN process USING (upid) ORDER BY ts";
    let totals = "SELECT count(DISTINCT upid), count(*) FROM thread WHERE tid > 0";
    check(recorder.finish(500), &Selection::default(), &[(marks, expected.into()), (totals, json!([[5, 30]]))]);
}

#[test]
fn names_stay_right_when_there_are_too_many_to_remember() {
    let mut target = Target::new(0, 1);
    target.emit(1, [(5, push("outer", 0))]);
    for time in (1..=5000).map(|n| 10 * n) {
        target.emit(1, [(time, push(&format!("{time:-<5000}"), 1)), (time + 5, pop(1))]);
    }
    let mut recorder = Recorder::new();
    recorder.root(0, 1, "app").flush_notes(1).flush_events(target.die(60_000)).finish(60_000);
    let named_by_time = "SELECT count(*) FROM slice WHERE name GLOB ts || '-*' AND depth = 1 AND category = 'nvtx'";
    check(&recorder, &Selection::default(), &[(named_by_time, json!([[5000]]))]);
}

#[test]
fn progress_adds_up_and_a_failed_write_is_reported() {
    let (recording, all, mut done) = (sample::recorder().open(), Selection::default(), 0);
    export::perfetto::write(&recording, &all, std::io::sink(), &mut |events| done += events).unwrap();
    assert_eq!([done, all.max_events(&recording)], [sample::EVENTS; 2]);
    let full = export::perfetto::write(&recording, &all, &mut [0; 100][..], &mut |_| {});
    assert!(matches!(full, Err(export::Error::Io(_))));
}
