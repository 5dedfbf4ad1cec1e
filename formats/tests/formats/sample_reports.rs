//! The reports on samples and on threads' times.

use forkline_formats::analysis::reports;
use forkline_formats::analysis::stats::{self, GroupBy, Query};
use forkline_formats::model::ThreadState::{GilWait, OnCpu, Queued, Sleeping};
use forkline_formats::model::{ProcessSnapshot, Status, ThreadTimes, Window};
use forkline_formats::{Change, Note, Recording};

use crate::cuda_sample;
use crate::sampler::*;
use crate::support::{Target, pop, push};

const BY_THREAD: fn() -> Query = || Query { by: GroupBy::Thread, ..Query::default() };

/// The main thread computes, partly in `deflate`. The other, `worker`, mostly waits for a CPU or for the GIL.
pub fn python_job() -> Sampler {
    let mut app = Sampler::new();
    app.recorder
        .change(0, Change::PythonSampled)
        .change(0, Change::ThreadStarted { tid: 101, time: 5 * MS, creator: None });
    app.recorder.change(0, Change::ThreadNamed { tid: 101, name: "worker".into() });
    app.wall(100, 10, OnCpu, "main:2 f:5").wall(100, 20, OnCpu, "main:2 f:6 g:8 f:5 deflate");
    app.wall(100, 40, Sleeping, "main:2 f:6 g:8 f:7 read sys_read").wall(100, 70, Sleeping, "main:3");
    app.wall(101, 10, Queued, "nap:9").wall(101, 60, GilWait, "nap:9").wall(101, 80, OnCpu, "nap:9").end(101, 81);
    app.cpu(100, 20, 10, "start eval").cpu(100, 40, 20, "start eval eval deflate").cpu(101, 81, 1, "[kernel]");
    app
}

fn for_people(recording: &Recording) -> String {
    let mut out = Vec::new();
    stats::write_columns(
        reports::all_with_data(recording, &Query::default()).unwrap(),
        stats::Extent::Top,
        &mut out,
        None,
    )
    .unwrap();
    let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    Vec::from_iter(String::from_utf8(out).unwrap().lines().map(words)).join("\n")
}

#[test]
fn python_functions_rank_by_cpu_time_and_count_recursion_once() {
    let expected = [
        "Running (%),Running (ns),Waiting (ns),Self Time (ns),Total Time (ns),Name,CPU Time (ns),GIL Wait (ns)",
        "37.0,30ms,30ms,60ms,60ms,f (a.py:1),30ms,0",
        "63.0,51ms,20ms,71ms,71ms,nap (a.py:1),1ms,20ms",
        "0.0,0,40ms,40ms,100ms,main (a.py:1),0,0",
        "0.0,0,0,0,50ms,g (a.py:1),0,0",
    ];
    assert_eq!(csv(&python_job().exit(110).open(), "python_sum", &Query::default()), expected);
}

#[test]
fn lines_have_rows_of_their_own_and_are_cut_to_the_window() {
    let query = Query { selection: between(15, 50), ..Query::default() };
    let expected = [
        "41.7,25ms,0,25ms,25ms,f (a.py:5),25ms,0",
        "58.3,35ms,0,35ms,35ms,nap (a.py:9),0,0",
        "0.0,0,10ms,10ms,10ms,f (a.py:7),0,0",
        "0.0,0,0,0,35ms,main (a.py:2),0,0",
        "0.0,0,0,0,30ms,f (a.py:6),0,0",
        "0.0,0,0,0,30ms,g (a.py:8),0,0",
    ];
    assert_eq!(csv(&python_job().exit(110).open(), "python_line_sum", &query)[1..], expected);
}

#[test]
fn new_columns_come_last_for_scripts_and_before_the_name_for_people() {
    let recording = python_job().exit(110).open();
    let rows = csv(&recording, "python_sum", &Query { by: GroupBy::Process, ..Query::default() });
    assert!(rows[0].ends_with(",Name,PID,Process,CPU Time (ns),GIL Wait (ns)"), "{rows:?}");
    assert!(rows[1].ends_with(",f (a.py:1),100,app,30ms,0"), "{rows:?}");
    let text = for_people(&recording);
    assert!(text.contains("Running (%) CPU Time Running Waiting GIL Wait Self Time Total Time Name\n"), "{text}");
    assert!(text.contains("\n64.5 20.0 ms 20.0 ms lib.so deflate\n"), "{text}");
}

#[test]
fn cpu_time_has_native_functions_and_the_python_functions_above_them() {
    let recording = python_job().exit(110).open();
    let expected = [
        "Self Time (%),Self Time (ns),Total Time (ns),Name,Module",
        "64.5,20ms,20ms,deflate,lib.so",
        "32.3,10ms,30ms,eval,lib.so",
        "3.2,1ms,1ms,[kernel],[kernel]",
        "0.0,0,30ms,f (a.py:1),a.py",
        "0.0,0,30ms,main (a.py:1),a.py",
        "0.0,0,30ms,start,lib.so",
        "0.0,0,20ms,g (a.py:1),a.py",
        "0.0,0,1ms,nap (a.py:1),a.py",
    ];
    assert_eq!(csv(&recording, "cpu_sum", &Query::default()), expected);
    let cut = csv(&recording, "cpu_sum", &Query { selection: between(18, 26), ..Query::default() });
    assert_eq!(cut[1..3], ["75.0,6ms,6ms,deflate,lib.so", "25.0,2ms,8ms,eval,lib.so"]);
}

fn with_brief_child(frames: &str) -> Sampler {
    let mut app = Sampler::new();
    let snapshot = ProcessSnapshot { cpu_ns: Some(2 * MS), ..ProcessSnapshot::default() };
    app.recorder.fork(1, 200, (0, 100), MS).exec(1, 2 * MS, "cc").change(1, Change::Snapshot(snapshot));
    app.recorder.ended(1, 4 * MS, Status::Exited(0));
    app.cpu(100, 10, 6, frames);
    app
}

#[test]
fn a_process_with_no_samples_counts_as_not_sampled_only_in_a_whole_recording() {
    let rows = |app: &mut Sampler, selection| {
        csv(&app.exit(20).open(), "cpu_sum", &Query { selection, ..Query::default() }).split_off(1)
    };
    let whole = rows(&mut with_brief_child("main"), Default::default());
    assert_eq!(whole, ["75.0,6ms,6ms,main,lib.so", "25.0,2ms,2ms,[not sampled],cc"]);
    assert_eq!(rows(&mut with_brief_child("main"), between(0, 15)), ["100.0,6ms,6ms,main,lib.so"]);
    let mut windowed = with_brief_child("main");
    windowed.recorder.note(Note::Window(Window { start: 3 * MS, end: None }));
    assert_eq!(rows(&mut windowed, Default::default()), ["100.0,6ms,6ms,main,lib.so"]);
}

#[test]
fn a_table_of_only_unsampled_time_is_shown_on_request_alone() {
    let recording = with_brief_child("?").exit(20).open();
    assert!(!for_people(&recording).contains("cpu_sum"));
    assert_eq!(csv(&recording, "cpu_sum", &Query::default())[1], "75.0,6ms,6ms,[not sampled],app");
}

#[test]
fn people_see_only_the_top_functions() {
    let mut app = Sampler::new();
    for number in 1..=40 {
        app.cpu(100, 100 * number, number, &format!("main f{number}"));
    }
    let text = for_people(&app.exit(5000).open());
    assert!(text.contains(" f40\n") && text.contains(" main\n") && text.contains("30 more rows"), "{text}");
}

#[test]
fn programs_and_threads_have_their_queued_and_blocked_time() {
    let mut app = python_job();
    let unknown = csv(&app.recorder.flush_notes(110 * MS).open(), "process_sum", &Query::default());
    assert!(unknown[0].ends_with(",Command,Queued (ns),Blocked (ns)") && unknown[1].ends_with(",app,,"), "{unknown:?}");
    for (tid, cpu_ns, queued_ns) in [(100, 30 * MS, 2 * MS), (101, MS, 50 * MS)] {
        app.recorder.change(0, Change::ThreadTimes { tid, times: ThreadTimes { cpu_ns, queued_ns } });
    }
    let recording = app.exit(110).open();
    assert_eq!(csv(&recording, "process_sum", &Query::default())[1..], ["app,1,110ms,,,110ms,100,app,52ms,132ms"]);
    let threads = csv(&recording, "process_sum", &BY_THREAD());
    assert!(threads[0].ends_with(",PID,Command,TID,Thread,Queued (ns),Blocked (ns)"), "{threads:?}");
    let expected =
        ["app,1,110ms,30ms,,110ms,100,app,100,app,2ms,78ms", "app,1,105ms,1ms,,105ms,100,app,101,worker,50ms,54ms"];
    assert_eq!(threads[1..], expected);
}

#[test]
fn threads_get_rows_of_their_own() {
    let (mut app, mut target) = (python_job(), Target::new(0, 100));
    for (tid, start, end) in [(100, 10, 40), (101, 10, 20), (100, 50, 60)] {
        target.emit(tid, [(start, push("step", 0)), (end, pop(0))]);
    }
    app.recorder.flush_events(&mut target);
    let recording = app.exit(110).open();
    let ranges = csv(&recording, "nvtx_sum", &BY_THREAD());
    assert!(ranges[0].ends_with(",Range,PID,Process,TID,Thread") && ranges.len() == 3, "{ranges:?}");
    assert!(ranges[1].starts_with("80.0,40,2,") && ranges[2].ends_with(",:step,100,app,101,worker"), "{ranges:?}");
    assert!(csv(&recording, "python_sum", &BY_THREAD())[2].ends_with(",nap (a.py:1),100,app,101,worker,1ms,20ms"));
    assert!(csv(&recording, "cpu_sum", &BY_THREAD())[3].ends_with(",[kernel],100,app,101,worker,[kernel]"));
}

#[test]
fn by_thread_every_row_has_a_cell_for_each_heading() {
    for recording in [cuda_sample::recorder().open(), with_brief_child("main").exit(20).open()] {
        for table in reports::all_with_data(&recording, &BY_THREAD()).unwrap() {
            assert!(table.rows.iter().all(|row| row.cells.len() == table.headings.len()), "{}", table.report.name);
            assert!(!table.report.name.starts_with("cuda_gpu") || table.headings.last() == Some(&"Process"));
        }
    }
}
