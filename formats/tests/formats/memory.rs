//! `memory_sum` on recordings whose every sample is chosen.

use forkline_formats::analysis::stats::Query;
use forkline_formats::model::{Birth, Origin, ProcessSnapshot, Status, ThreadState};
use forkline_formats::{Change, Kind, ProcessId, Recording, Selection, Value};

use crate::sampler::{MS, Sampler, between, csv};
use crate::support::{Recorder, Target};

/// Milliseconds and megabytes.
fn counter(recorder: &mut Recorder, id: u32, kind: Kind, samples: &[(u64, u64)]) {
    let mut target = Target::new(id, 100 + id);
    for &(ms, megabytes) in samples {
        target.assembler.sample_counter(kind, ms * MS, Value::U64(megabytes * 1_000_000));
    }
    recorder.flush_events(&mut target);
}

/// Whole megabytes and whole milliseconds are shown as plain numbers.
fn report(recording: &Recording, selection: Selection) -> Vec<String> {
    let lines = csv(recording, "memory_sum", &Query { selection, ..Query::default() });
    lines[1..].iter().map(|line| line.replace("ms", "")).collect()
}

/// A parent loads 200 MB and forks two workers, of which the second gains 60 MB. A vfork child shows the parent's RSS.
fn pool(has_pss: bool) -> Recording {
    let mut recorder = Recorder::new();
    recorder.root(0, 100, "app").fork(1, 101, (0, 100), 120 * MS).fork(2, 102, (0, 100), 120 * MS);
    let birth =
        Birth { time: 800 * MS, origin: Origin::Vfork, pid: 103, parent: Some(ProcessId(0)), ..Birth::default() };
    recorder.change(3, Change::Born(birth));
    counter(&mut recorder, 0, Kind::Rss, &[(50, 90), (150, 200)]);
    counter(&mut recorder, 1, Kind::Rss, &[(150, 200)]);
    counter(&mut recorder, 2, Kind::Rss, &[(150, 200), (600, 230), (900, 260)]);
    counter(&mut recorder, 3, Kind::Rss, &[(850, 200)]);
    if has_pss {
        counter(&mut recorder, 0, Kind::Pss, &[(50, 90), (150, 200), (200, 68)]);
        counter(&mut recorder, 1, Kind::Pss, &[(200, 66)]);
        counter(&mut recorder, 2, Kind::Pss, &[(200, 66), (600, 96), (900, 126)]);
    }
    for id in 0..4 {
        recorder.ended(id, 1000 * MS, Status::Exited(0));
    }
    recorder.finish(1000 * MS).open()
}

#[test]
fn the_peak_is_a_sum_at_one_instant_and_the_worker_that_grew_is_first() {
    let expected = [
        "tree,260,,900,,,,4 processes",
        "process,126,260,900,60,60,102,app",
        "process,200,200,150,200,0,100,app",
        "process,66,200,150,0,0,101,app",
    ];
    assert_eq!(report(&pool(true), Selection::default()), expected);
}

#[test]
fn filters_choose_the_processes_and_the_time() {
    assert_eq!(
        report(&pool(true), between(300, 700))[..2],
        ["tree,230,,600,,,,3 processes", "process,96,230,600,30,30,102,app"]
    );
    let one = Selection { pids: vec![102], ..Selection::default() };
    assert_eq!(report(&pool(true), one), ["tree,126,,900,,,,1 process", "process,126,260,900,60,60,102,app"]);
}

#[test]
fn a_fork_that_was_never_sampled_has_not_grown_by_what_it_inherited() {
    let mut recorder = Recorder::new();
    recorder.root(0, 100, "app").fork(1, 101, (0, 100), 120 * MS);
    counter(&mut recorder, 0, Kind::Rss, &[(50, 200)]);
    counter(&mut recorder, 1, Kind::Rss, &[(160, 0)]);
    let snapshot = ProcessSnapshot { peak_rss_bytes: Some(200_000_000), ..ProcessSnapshot::default() };
    recorder.change(1, Change::Snapshot(snapshot)).ended(1, 160 * MS, Status::Exited(0));
    assert_eq!(report(&recorder.finish(200 * MS).open(), Selection::default())[2], "process,,200,,,,101,app");
}

#[test]
fn without_pss_the_sum_of_rss_is_called_that() {
    let rows = report(&pool(false), Selection::default());
    assert!(rows[0].starts_with("tree,,660,900,") && rows[0].contains("no PSS"), "{rows:?}");
    assert_eq!(rows[1], "process,,260,900,60,60,102,app");
}

#[test]
fn a_buffer_that_is_freed_again_is_not_blamed_for_a_leak() {
    let (mut sampler, mut rss) = (Sampler::new(), Vec::new());
    sampler.recorder.change(0, Change::PythonSampled);
    for round in 0..10 {
        let (ms, kept) = (round * 300, (round + 1) * 20);
        sampler.wall(100, ms, ThreadState::OnCpu, "main:2 leak:7").wall(
            100,
            ms + 100,
            ThreadState::OnCpu,
            "main:3 buffer:9",
        );
        rss.extend([(ms + 100, kept), (ms + 200, kept + 50), (ms + 300, kept)]);
    }
    counter(&mut sampler.recorder, 0, Kind::Rss, &rss);
    let rows = report(&sampler.exit(3000).open(), Selection::default());
    let expected =
        ["stack,,,,200,,100,leak (a.py:7) < main (a.py:2)", "stack,,,,50,,100,buffer (a.py:9) < main (a.py:3)"];
    assert_eq!(rows[2..], expected);
}

#[test]
fn a_page_fault_outweighs_the_work_around_it() {
    let (mut sampler, mut rss) = (Sampler::new(), Vec::new());
    sampler.recorder.change(0, Change::PythonSampled);
    for round in 0..10 {
        let ms = round * 50;
        sampler.wall(100, ms + 1, ThreadState::OnCpu, "compute:3").wall(
            100,
            ms + 45,
            ThreadState::OnCpu,
            "leak:7 [kernel]",
        );
        rss.push((ms + 50, (round + 1) * 20));
    }
    counter(&mut sampler.recorder, 0, Kind::Rss, &rss);
    let rows = report(&sampler.exit(500).open(), Selection::default());
    assert!(rows[2].ends_with("leak (a.py:7)"), "{rows:?}");
}
