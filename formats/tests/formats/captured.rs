//! Recordings of part of a job's life: in windows, under `--keep`, and with several roots.

use forkline_formats::analysis::explain;
use forkline_formats::analysis::reports;
use forkline_formats::analysis::stats::{Cell, Query};
use forkline_formats::model::{Birth, Origin, Scope, Status, Window};
use forkline_formats::{Change, Note, ProcessId, Recording, Selection, Session, Time};
use serde_json::{Value, json};

use crate::html::{data_of, list, page, play};
use crate::merge::merged_with_another;
use crate::sqlite::Export;
use crate::support::*;

const MS: Time = 1_000_000;
const HOUR: Time = 3_600_000 * MS;

/// Windows of 10 ms begin every 100 ms, two hours in. The last is never closed.
fn windowed(windows: u64) -> Recording {
    let mut recorder = Recorder::new();
    recorder.note(Note::Session(Session { scope: Scope::Windows, ..Session::default() })).root(0, 100, "app");
    let mut target = Target::new(0, 100);
    for (number, start) in (1..=windows).zip((2 * HOUR..).step_by(100 * MS as usize)) {
        recorder.note(Note::Window(Window { start, end: None }));
        target.emit(100, [(start + MS, push("step", 0)), (start + 9 * MS, pop(0))]);
        if number < windows {
            recorder.note(Note::Window(Window { start, end: Some(start + 10 * MS) }));
        }
    }
    recorder.flush_events(&mut target).finish(2 * HOUR + windows.saturating_sub(1) * 100 * MS + 10 * MS).open()
}

/// It begins an hour in, at a segment of two writers. Process 7's parent is gone, and 4,000,000,000 was attached.
fn kept() -> Recorder {
    let session = Note::Session(Session { keep_ns: Some(30_000 * MS), scope: Scope::Session, ..Session::default() });
    let mut earlier = Recorder::new();
    let attached = Birth { time: 5, origin: Origin::Attached, pid: 300, ..Birth::default() };
    earlier.root(3, 100, "sh").fork(7, 200, (3, 100), 9).exec(7, 10, "server");
    earlier.change(4_000_000_000, Change::Born(attached)).exec(4_000_000_000, 5, "worker");
    let (earlier, mut recorder) = (earlier.finish(10).open(), Recorder::new());
    for (process, step) in earlier.tree().iter().skip(1).zip([1000 * MS, 9000 * MS]) {
        recorder.note(session.clone()).note(Note::Restated(Box::new(process.clone()))).flush_notes(HOUR);
        let range = [(HOUR + MS, push("step", 0)), (HOUR + MS + step, pop(0))];
        recorder.flush_events(Target::new(process.id.0, process.pid()).emit(process.pid(), range));
    }
    recorder.finish(HOUR + 31_000 * MS);
    recorder
}

/// The lines between the totals and the processes.
fn head(recording: &Recording) -> Vec<String> {
    let mut out = Vec::new();
    explain::write(recording, &mut out, 500).unwrap();
    String::from_utf8(out).unwrap().lines().skip(1).take_while(|line| !line.is_empty()).map(str::to_owned).collect()
}

fn explained(recording: &Recording) -> Value {
    let mut out = Vec::new();
    explain::write_json(recording, &mut out).unwrap();
    serde_json::from_slice(&out).unwrap()
}

#[test]
fn explain_lists_the_windows() {
    let listed = "Captured 6 windows: 10.0 ms from 7200.00 s, 10.0 ms from 7200.10 s, 10.0 ms from 7200.20 s, \
                  10.0 ms from 7200.30 s and 2 more.";
    assert_eq!(head(&windowed(6)), [listed]);
    assert_eq!(head(&windowed(0)), ["Nothing was captured: no window opened."]);
    let window = |start: Time| json!({"start": start, "end": start + 10 * MS});
    assert_eq!(explained(&windowed(2))["windows"], json!([window(2 * HOUR), window(2 * HOUR + 100 * MS)]));
}

#[test]
fn explain_says_what_was_kept_only_if_something_was_not() {
    assert_eq!(head(&kept().open()), ["Only the last 30.0 s were kept, from 3600.00 s."]);
    assert_eq!(explained(&kept().open())["kept_from"], HOUR);
    let mut short = Recorder::new();
    short.note(Note::Session(Session { keep_ns: Some(HOUR), ..Session::default() })).root(0, 1, "app").flush_notes(100);
    let root = short.open().tree().get(ProcessId(0)).unwrap().clone();
    let short = short.note(Note::Restated(Box::new(root))).finish(200).open();
    assert_eq!((head(&short), &explained(&short)["windows"], short.captured()), (vec![], &json!([]), vec![(0, 200)]));
}

#[test]
fn a_recording_that_starts_at_a_later_segment_is_reported_and_merged() {
    let (alone, merged) = (kept().open(), merged_with_another(&kept()).unwrap());
    assert_eq!(merged.captured(), [(0, 1000), (HOUR + 7, HOUR + 31_000 * MS + 7)]);
    for recording in [alone, merged] {
        let sql = "SELECT pid, parentId, e.end - e.start FROM NVTX_EVENTS e
                   JOIN FORKLINE_PROCESSES p ON p.globalPid = e.globalTid >> 24 << 24 WHERE text = 'step'";
        assert_eq!(Export::new(&recording, &Selection::default()).rows(sql), ["200||1000000000", "300||9000000000"]);
        let stragglers = reports::find("nvtx_stragglers").unwrap().run(&recording, &Query::default()).unwrap();
        assert_eq!(stragglers.rows[0].cells[5], Cell::Id(300), "8 s is little of the hour, but much of what was kept");
    }
}

#[test]
fn the_critical_path_leads_from_one_root_to_the_one_before() {
    let mut recorder = Recorder::new();
    for (id, start, end) in [(1, 500, 900), (2, 0, 400), (3, 100, 200), (4, 300, 800)] {
        recorder.change(id, Change::Born(Birth { time: start, origin: Origin::Root, pid: id, ..Birth::default() }));
        recorder.ended(id, end, Status::Exited(0));
    }
    recorder.fork(5, 5, (2, 2), 50).ended(5, 350, Status::Exited(0));
    let recording = recorder.finish(900).open();
    let path = reports::find("critical_path").unwrap().run(&recording, &Query::default()).unwrap();
    let steps = Vec::from_iter(path.rows.iter().map(|row| (row.process.unwrap().0, row.cells[1].clone())));
    assert_eq!(steps, [(2, 100), (5, 300), (1, 400)].map(|(id, own)| (id, Cell::Nanoseconds(own))));
}

#[test]
fn the_page_knows_what_was_captured_in_bounded_room() {
    let captured = |recording| data_of(&page(&recording))["about"]["captured"].take();
    assert_eq!(captured(kept().open()), json!([{"start": HOUR, "end": HOUR + 31_000 * MS}]));
    assert_eq!(list(&captured(windowed(500))).len(), 500);
    assert_eq!(captured(windowed(501)), json!([{"start": 2 * HOUR, "end": 2 * HOUR + 50_010 * MS}]));
}

#[test]
fn the_page_opens_on_the_windows_and_shades_the_rest() {
    play("odd.windows", &page(&windowed(3)));
}
