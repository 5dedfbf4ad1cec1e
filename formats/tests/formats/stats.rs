//! Reports on timelines whose times are chosen.

use forkline_formats::analysis::reports;
use forkline_formats::analysis::stats::{self, Query};
use forkline_formats::model::{ProcessSnapshot, Status};
use forkline_formats::{Change, Recording, Selection};

use crate::support::{Recorder, Target, pop, push};

fn csv(recording: &Recording, report: &str, selection: Selection) -> Vec<String> {
    let (table, mut out) =
        (reports::find(report).unwrap().run(recording, &Query { selection, ..Query::default() }), Vec::new());
    stats::write_csv(vec![table.unwrap()], &mut out).unwrap();
    String::from_utf8(out).unwrap().lines().map(str::to_owned).collect()
}

/// Each is an id, its parent's, a start and an end. The pid is 100 more than the id.
fn tree(root_end: u64, children: &[(u32, u32, u64, u64)]) -> Recorder {
    let mut recorder = Recorder::new();
    recorder.root(0, 100, "p0").ended(0, root_end, Status::Exited(0));
    for &(id, parent, start, end) in children {
        recorder.fork(id, 100 + id, (parent, 100 + parent), start).exec(id, start, &format!("p{id}")).ended(
            id,
            end,
            Status::Exited(0),
        );
    }
    recorder
}

/// `command=own time`
fn path(recorder: &mut Recorder, selection: Selection) -> String {
    let step = |line: &String| {
        Vec::from_iter(line.split(',')).first_chunk().map(|[_, own, _, _, _, name]| format!("{name}={own}"))
    };
    Vec::from_iter(csv(&recorder.finish(0).open(), "critical_path", selection)[1..].iter().filter_map(step)).join(" ")
}

#[test]
fn the_critical_path_follows_what_was_waited_for() {
    let build =
        [(1, 0, 10, 300), (2, 0, 20, 100), (3, 0, 110, 800), (4, 3, 150, 750), (5, 0, 310, 400), (6, 0, 850, 950)];
    assert_eq!(path(&mut tree(1000, &build), Selection::default()), "p0=130 p2=80 p3=90 p4=600 p6=100");
    let window = Selection { from: Some(200), to: Some(900), ..Selection::default() };
    assert_eq!(path(&mut tree(1000, &build), window), "p0=50 p3=50 p4=550 p6=50");
}

#[test]
fn the_critical_path_passes_over_a_daemon_and_a_child_that_was_idle_until_it_was_killed() {
    let daemon = [(1, 0, 10, 40), (2, 0, 50, 70), (3, 2, 60, 1000)];
    assert_eq!(path(&mut tree(80, &daemon), Selection::default()), "p0=30 p1=30 p2=20");
    let mut pool = tree(1000, &[(1, 0, 10, 900), (2, 0, 10, 990)]);
    pool.change(2, Change::Snapshot(ProcessSnapshot { cpu_ns: Some(5), ..ProcessSnapshot::default() }));
    assert_eq!(path(pool.ended(2, 990, Status::Signaled(15)), Selection::default()), "p0=110 p1=890");
}

#[test]
fn of_workers_that_are_dismissed_together_the_last_to_work_is_on_the_path() {
    let mut recorder = tree(1000, &[(1, 0, 10, 990), (2, 0, 20, 970), (3, 0, 30, 980), (4, 0, 40, 500)]);
    for (id, done) in [(1, 300), (2, 450), (3, 100), (4, 490)] {
        recorder.flush_events(Target::new(id, 100 + id).emit(100 + id, [(50, push("task", 0)), (done, pop(0))]));
    }
    assert_eq!(path(&mut recorder, Selection::default()), "p0=50 p2=950");
}

#[test]
fn a_long_path_shows_people_only_its_major_steps() {
    let steps: Vec<_> = (1..=500).map(|id| (id, 0, u64::from(id) * 1000, u64::from(id) * 1001)).collect();
    let recording = tree(600_000, &steps).finish(0).open();
    let (table, mut out) =
        (reports::find("critical_path").unwrap().run(&recording, &Query::default()).unwrap(), Vec::new());
    stats::write_columns(vec![table], stats::Extent::Top, &mut out, Some(100)).unwrap();
    let text = String::from_utf8(out).unwrap();
    assert!(text.contains(" p500\n") && !text.contains(" p480\n") && text.contains("481 more rows"), "{text}");
    assert_eq!(csv(&recording, "critical_path", Selection::default()).len(), 502);
}

#[test]
fn a_straggler_is_named_and_an_even_load_has_none() {
    let mut recorder = tree(10_000, &[(1, 0, 5, 9000), (2, 0, 5, 9000), (3, 0, 5, 9000)]);
    for (id, load) in [(1, 1000), (2, 5000), (3, 1000)] {
        let mut worker = Target::new(id, 100 + id);
        worker.emit(
            100 + id,
            [(10, push("load", 0)), (10 + load, pop(0)), (6000, push("even", 0)), (7000 + u64::from(id), pop(0))],
        );
        recorder.flush_events(&mut worker);
    }
    let recording = recorder.finish(10_000).open();
    assert_eq!(csv(&recording, "nvtx_stragglers", Selection::default())[1..], ["5.0,5000,1000,1,:load,102,p2"]);
    assert_eq!(
        csv(&recording, "nvtx_sum", Selection::default()),
        [
            "Time (%),Total Time (ns),Instances,Avg (ns),Med (ns),Min (ns),Max (ns),StdDev (ns),Style,Range",
            "70.0,7000,3,2333.3,1000.0,1000,5000,2309.4,PushPop,:load",
            "30.0,3006,3,1002.0,1002.0,1001,1003,1.0,PushPop,:even",
        ]
    );
}
