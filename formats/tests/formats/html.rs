//! The timeline page's data, for recordings that are too large for it.

use std::path::Path;

use forkline_formats::model::Status;
use forkline_formats::{Recording, Selection, viewer};
use forkline_wire::{Kind, Record};
use serde_json::Value;

use crate::browser::{self, BROWSER};
use crate::support::{Recorder, Target, int, mark, named, needs, pop, push};

pub fn page(recording: &Recording) -> String {
    let (mut page, mut done, everything) = (Vec::new(), 0, Selection::default());
    viewer::write(recording, &everything, &mut page, &mut |events| done += events).unwrap();
    assert_eq!(done, everything.max_events(recording));
    assert!(page.len() < 20_000_000, "{} bytes", page.len());
    String::from_utf8(page).unwrap()
}

pub fn data_of(page: &str) -> Value {
    let (_, rest) = page.split_once(r#"id="data">"#).unwrap();
    serde_json::from_str(rest.split_once('<').unwrap().0).unwrap()
}

fn page_data(recording: &Recording) -> Value {
    data_of(&page(recording))
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// One field of each record.
pub fn column(records: &Value, field: &str) -> Vec<u64> {
    let at = list(&records["fields"]).iter().position(|name| name == field).unwrap();
    list(&records["rows"]).iter().map(|row| row[at].as_f64().unwrap() as u64).collect()
}

/// The page stays in cargo's folder for temporary files, to be looked at.
#[track_caller]
pub fn play(scenarios: &str, page: &str) {
    needs!(BROWSER);
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{}.html", scenarios.split(' ').next().unwrap()));
    std::fs::write(&file, page).unwrap();
    browser::play(scenarios, &file);
}

fn recorded(target: &mut Target, end: u64) -> Recording {
    Recorder::new().root(0, 10, "app").flush_events(target.die(end)).finish(end).open()
}

#[test]
fn the_longest_ranges_are_kept_and_the_rest_counted() {
    const RANGES: u64 = 250_000;
    let length = |index: u64| 1 + index * 7919 % RANGES;
    let mut target = Target::new(0, 10);
    for index in 0..RANGES {
        let (name, start) = (format!("step {index}"), 10 + index * 2 * RANGES);
        let sample = Record { value: Some(int(if index == 777 { 99 } else { 1 })), ..named(Kind::Counter, "level") };
        let end = start + length(index);
        target.emit(10, [(start, push(&name, 0)), (end, pop(0)), (end + 1, mark("done")), (end + 2, sample)]);
    }
    let data = page_data(&recorded(&mut target, 3 * RANGES * RANGES));
    let lengths = column(&data["families"]["ranges"]["events"], "duration");
    assert!(lengths.len() > 10_000 && lengths.iter().copied().eq((1..=RANGES).rev().take(lengths.len())));
    let marks = column(&data["families"]["marks"]["events"], "start");
    let early = marks.iter().filter(|&&time| time < RANGES * RANGES).count();
    assert!((40..60).contains(&(100 * early / marks.len())), "marks are taken evenly");
    let rest: u64 = column(&data["rest"]["bins"], "total").iter().sum();
    assert_eq!(rest + (lengths.len() + marks.len()) as u64, 2 * RANGES);
    assert!(column(&data["counters"]["samples"], "value").contains(&99), "the peak survives");
    let omissions = data["about"]["omissions"].to_string();
    for told in ["of 250,000 ranges", "of 250,000 marks", "their peak", "too many names for nvtx_sum"] {
        assert!(omissions.contains(told), "{omissions}");
    }
}

#[test]
fn long_names_that_swell_when_escaped_are_cut() {
    let mut target = Target::new(0, 10);
    for index in 0..1500 {
        let name = format!("{index}{}", "<\x1b".repeat(32_500));
        target.emit(10, [(10 + index * 10, push(&name, 0)), (15 + index * 10, pop(0))]);
    }
    let data = page_data(&recorded(&mut target, 20_000));
    let labels = list(&data["families"]["ranges"]["labels"]);
    let names: Vec<_> = labels.iter().map(|label| label["name"].as_str().unwrap()).collect();
    assert!(names.len() == 1500 && names.iter().all(|name| name.ends_with('…')));
    assert!(names[0].chars().count() >= 400 && names[1499].chars().count() == 80, "the later ones are cut shorter");
}

#[test]
fn a_path_longer_than_its_table_is_marked_whole() {
    let mut recorder = Recorder::new();
    recorder.root(0, 10, "sh");
    for id in 1..=2000 {
        // Every step has the same pid.
        let start = u64::from(id) * 100;
        recorder.fork(id, 11, (0, 10), start).ended(id, start + 50, Status::Exited(0));
    }
    let data = page_data(&recorder.ended(0, 300_000, Status::Exited(0)).finish(300_000).open());
    assert_eq!(column(&data["why"]["path"], "process").iter().filter(|&&id| id > 0).count(), 2000);
}

#[test]
fn of_a_great_many_processes_the_culprit_and_the_longest_are_kept() {
    const LAST: u32 = 100_000;
    let mut recorder = Recorder::new();
    recorder.root(0, 10, "make");
    for id in 1..=LAST {
        let (start, parent) = (u64::from(id) * 10, if id % 2 == 0 { (id - 1, id + 9) } else { (0, 10) });
        let length = if id == 54_321 { 5_000_000 } else { 100 + u64::from(id % 1000) };
        recorder.fork(id, id + 10, parent, start).exec(id, start + 1, &format!("cc -c unit{id}.c"));
        recorder.ended(id, start + length, Status::Exited(0));
    }
    let data = page_data(&recorder.ended(0, 6_000_000, Status::Exited(0)).finish(6_000_000).open());
    let processes = list(&data["processes"]);
    let ids: Vec<_> = processes.iter().map(|process| process["id"].as_u64().unwrap()).collect();
    assert!(ids.contains(&54_321) && ids.contains(&90_999) && !ids.contains(&90_001));
    assert!(processes[1..].iter().all(|it| ids.binary_search(&it["parent"].as_u64().unwrap()).is_ok()));
    assert!(data["about"]["omissions"].to_string().contains("of 100,001 processes"));
}
