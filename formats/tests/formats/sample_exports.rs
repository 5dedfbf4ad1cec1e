//! Samples in SQLite, Perfetto, JSON and the page.

use std::sync::Arc;

use forkline_formats::assemble::SampleEncoder;
use forkline_formats::model::ThreadState::{OnCpu, Sleeping};
use forkline_formats::model::{Frame, Language, Measure, Status, ThreadTimes};
use forkline_formats::{Change, ProcessId, Recording, Selection, export};
use serde_json::json;

use crate::html::{data_of, list, page};
use crate::perfetto::check;
use crate::sample_reports::python_job;
use crate::sampler::*;
use crate::sqlite::Export;

fn python_frames(recording: &Recording, selection: &Selection) -> Vec<String> {
    Export::new(recording, selection).rows(
        "SELECT value, depth, start / 1000000, end / 1000000, (running + 500) / 1000000, unfinished
         FROM FORKLINE_PYTHON_FRAMES JOIN StringIds ON id = nameId ORDER BY globalTid, start",
    )
}

#[test]
fn a_function_that_ran_once_is_one_frame_whatever_its_lines_and_states() {
    let recording = python_job().restate(50).exit(110).open();
    let expected = [
        "main (a.py:1)|0|10|110|30|0",
        "f (a.py:1)|1|10|70|30|0",
        "g (a.py:1)|2|20|70|20|0",
        "f (a.py:1)|3|20|70|20|0",
        "nap (a.py:1)|0|10|81|51|0",
    ];
    assert_eq!(python_frames(&recording, &Selection::default()), expected);
    assert_eq!(python_frames(&recording, &between(90, 100)), expected[..1]);
    assert!(recording.tree().iter().all(|process| process.events == 0));
}

#[test]
fn frames_end_with_a_window_and_are_unfinished_in_a_cut_file() {
    let mut app = Sampler::new();
    app.wall(100, 10, OnCpu, "main:2").end(100, 20).wall(100, 50, Sleeping, "main:2").flush();
    let frames = python_frames(&app.recorder.flush_notes(70 * MS).open(), &Selection::default());
    assert_eq!(frames, ["main (a.py:1)|0|10|20|10|0", "main (a.py:1)|0|50|70|0|1"]);
}

#[test]
fn sqlite_has_samples_stacks_and_thread_times() {
    let mut app = python_job();
    app.recorder.change(0, Change::ThreadTimes { tid: 101, times: ThreadTimes { cpu_ns: MS, queued_ns: 50 * MS } });
    let export = Export::new(&app.exit(110).open(), &Selection::default());
    let frames_of = |sample: &str| {
        export.rows(&format!(
            "WITH RECURSIVE up(id) AS ({sample} UNION SELECT parentId FROM FORKLINE_STACKS JOIN up USING (id))
             SELECT depth, language, function, module, file, firstLine, line
             FROM up JOIN FORKLINE_STACKS USING (id) JOIN FORKLINE_FRAMES f ON f.id = frameId ORDER BY depth"
        ))
    };
    let cpu = frames_of("SELECT stackId FROM FORKLINE_CPU_SAMPLES WHERE timestamp = 20000000 AND cpuTime = 10000000");
    assert_eq!(cpu, ["0|native|start|lib.so|||", "1|native|eval|lib.so|||"]);
    let wall = frames_of("SELECT stackId FROM FORKLINE_WALL_SAMPLES WHERE state = 'GIL wait'");
    assert_eq!(wall, ["0|python|nap||a.py|1|9"]);
    let times = export.rows("SELECT tid, cpuTime, queuedTime, blockedTime FROM FORKLINE_THREADS ORDER BY tid");
    assert_eq!((times, export.progress), (vec!["100|||".to_owned(), "101|1000000|50000000|54000000".to_owned()], 0));
}

#[test]
fn perfetto_has_frames_states_and_profile_samples() {
    let mut app = python_job();
    app.flush().recorder.fork(1, 200, (0, 100), MS);
    app.encoder = SampleEncoder::new(ProcessId(1), 200, 0);
    app.cpu(200, 30, 1, "other work");
    let frames = (
        "SELECT name, depth FROM slice WHERE category != 'forkline' AND name NOT GLOB 'nap*' ORDER BY ts",
        json!([["main (a.py:1)", 0], ["f (a.py:1)", 1], ["g (a.py:1)", 2], ["f (a.py:1)", 3]]),
    );
    let states = (
        "SELECT slice.name, ts / 1000000, dur / 1000000, depth FROM slice JOIN track ON track.id = track_id
         WHERE track.name = 'thread states' ORDER BY ts, dur",
        json!([
            ["on CPU", 10, 30, 0],
            ["queued", 10, 50, 0],
            ["sleeping", 40, 70, 0],
            ["GIL wait", 60, 20, 0],
            ["on CPU", 80, 1, 0]
        ]),
    );
    let samples = (
        "SELECT ts / 1000000, pid, tid, depth, f.name, m.name FROM perf_sample JOIN thread USING (utid)
         JOIN process USING (upid) JOIN stack_profile_callsite c ON c.id = callsite_id
         JOIN stack_profile_frame f ON f.id = frame_id JOIN stack_profile_mapping m ON m.id = mapping ORDER BY ts",
        json!([
            [20, 100, 100, 1, "eval", "/lib.so"],
            [30, 200, 200, 1, "work", "/lib.so"],
            [40, 100, 100, 3, "deflate", "/lib.so"]
        ]),
    );
    let threads = ("SELECT count(*) FROM thread WHERE tid > 0", json!([[3]]));
    check(app.exit(110), &Selection::default(), &[frames, states, samples, threads]);
}

#[test]
fn perfetto_gives_no_process_the_samples_of_another_with_its_pid() {
    let mut app = Sampler::new();
    for (id, start, frames) in [(1, 10, "first"), (2, 30, "second")] {
        app.recorder.fork(id, 200, (0, 100), start * MS).exec(id, start * MS, frames);
        app.recorder.ended(id, (start + 10) * MS, Status::Exited(0));
        app.encoder = SampleEncoder::new(ProcessId(id), 200, 0);
        app.cpu(200, start + 5, 1, frames).flush();
    }
    let owners =
        "SELECT ts / 1000000, process.name FROM perf_sample JOIN thread USING (utid) JOIN process USING (upid)";
    check(app.exit(50), &Selection::default(), &[(owners, json!([[35, "second"]]))]);
}

#[test]
fn hostile_names_stay_text() {
    const NAME: &str = "</script>\"\n\x1b[2J;'";
    let python = Frame { language: Language::Python, file: NAME.into(), ..Frame::native(NAME, "") };
    let mut app = Sampler::new();
    app.add(100, 0, Measure::Wall(OnCpu), vec![Arc::new(python)]);
    let recording = app.add(100, 50, Measure::Cpu(MS), vec![Arc::new(Frame::native(NAME, NAME))]).exit(100).open();
    let mut trace = Vec::new();
    export::json::write(&recording, &Selection::default(), &mut trace, &mut |_| {}).unwrap();
    let trace: serde_json::Value = serde_json::from_slice(&trace).unwrap();
    let frame = list(&trace["traceEvents"]).iter().find(|event| event["cat"] == "python").unwrap();
    assert_eq!(frame["name"], format!("{NAME} ({NAME}:0)"));
    assert_eq!(list(&data_of(&page(&recording))["frames"]["rows"]).len(), 1);
    let [line] = &fold(&recording, Default::default())[..] else { panic!("one sample is one line") };
    assert!(line.matches(';').count() == 1 && !line.contains('\x1b'), "{line}");
    assert!(!csv(&recording, "cpu_sum", &Default::default()).concat().contains('\x1b'));
}
