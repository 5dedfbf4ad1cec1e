//! The critical path and its causes, from waits at chosen times. Times are in milliseconds.

use std::collections::BTreeMap;
use std::sync::Arc;

use forkline_formats::analysis::stats::Query;
use forkline_formats::analysis::why::{self, CauseKind};
use forkline_formats::assemble::SampleEncoder;
use forkline_formats::model::{
    Blocked, Descriptor, Measure, ObjectKind, Outcome, ProcessSnapshot, Sample, Sender, SignalSource, Status,
    ThreadState, ThreadTimes, WaitObject,
};
use forkline_formats::{Change, ProcessId, Recording, Selection};
use forkline_wire::wait::Summary;
use forkline_wire::{Kind, Record, bytes_of, osrt};
use proptest::prelude::*;

use crate::sampler::{MS, csv, stack};
use crate::support::{Recorder, Target, seeded};

/// Process N is named `pN`, and has the pid 100 + N. Process 0 starts the others.
struct Job {
    recorder: Recorder,
    waits: BTreeMap<u32, Vec<(u64, u64, Summary)>>,
}

impl Job {
    /// Each process has its start and its end.
    fn new(lives: &[(u64, u64)]) -> Self {
        let mut recorder = Recorder::new();
        recorder.root(0, 100, "p0");
        for (id, &(start, end)) in (0..).zip(lives) {
            if id > 0 {
                recorder.fork(id, 100 + id, (0, 100), start * MS).exec(id, start * MS, &format!("p{id}"));
            }
            let times = ThreadTimes { cpu_ns: (end - start) * MS, queued_ns: 0 };
            recorder.change(id, Change::ThreadTimes { tid: 100 + id, times }).ended(id, end * MS, Status::Exited(0));
        }
        Self { recorder, waits: BTreeMap::new() }
    }

    fn add(&mut self, id: u32, [start, end]: [u64; 2], summary: Summary) -> &mut Self {
        self.waits.entry(id).or_default().push((start * MS, end * MS, summary));
        self
    }

    fn woken(&mut self, id: u32, during: [u64; 2], kind: ObjectKind, waker: u32) -> &mut Self {
        self.add(id, during, Summary { kind, id: 7, waker: 100 + waker, ..Summary::default() })
    }

    fn reaps(&mut self, child: u32, during: [u64; 2]) -> &mut Self {
        self.add(0, during, Summary { kind: ObjectKind::Child, id: (100 + child).into(), ..Summary::default() })
    }

    fn sleeps(&mut self, id: u32, from: u64, each: u64, times: u64) -> &mut Self {
        for start in (0..times).map(|turn| from + turn * each) {
            self.add(id, [start, start + each], Summary { kind: ObjectKind::Timer, ..Summary::default() });
        }
        self
    }

    /// Each sample has its time, its frames, and what it is blocked on if it is.
    fn samples(&mut self, id: u32, samples: &[(u64, &str, Option<ObjectKind>)], end: u64) -> &mut Self {
        let (tid, mut encoder) = (100 + id, SampleEncoder::new(ProcessId(id), 100 + id, 0));
        for &(ms, frames, kind) in samples {
            let blocked =
                kind.map(|kind| Arc::new(Blocked { objects: vec![WaitObject::new(kind, 7)], ..Blocked::default() }));
            let measure = Measure::Wall(if kind.is_some() { ThreadState::Sleeping } else { ThreadState::OnCpu });
            encoder.add(&Sample { tid, time: ms * MS, measure, stack: stack(frames), blocked });
        }
        encoder.add(&Sample { tid, time: end * MS, measure: Measure::End, stack: stack(""), blocked: None });
        for chunk in encoder.flush() {
            self.recorder.append(chunk);
        }
        self
    }

    /// `function: its waiter's function on what that waited on`, for each cause in process 1.
    fn waiters(&mut self) -> Vec<String> {
        let causes = why::answers(&self.open(), &Selection::default()).unwrap().remove(0).causes;
        let describe = |cause: &why::Cause| {
            let why::Party { stack, waits_on, .. } = cause.waiters.first()?;
            Some(format!("{}: {} on {}", cause.function.as_ref()?, stack.first()?, waits_on.as_ref()?))
        };
        causes.iter().filter(|cause| cause.culprit.pid == 101).filter_map(describe).collect()
    }

    fn open(&mut self) -> Recording {
        for (&id, waits) in &mut self.waits {
            waits.sort_by_key(|&(start, ..)| start);
            let mut target = Target::new(id, 100 + id);
            for (start, end, summary) in waits {
                let (fields, arg) = (summary.encode(), osrt::id_of("read") as u32);
                let record =
                    Record { arg, id: Some(*start), fields: bytes_of(&fields), ..Record::new(Kind::BlockingCall) };
                target.emit(100 + id, [(*end, record)]);
            }
            self.recorder.flush_events(&mut target);
        }
        self.recorder.finish(0).open()
    }

    /// `process=own time`
    fn path(&mut self) -> String {
        let rows = csv(&self.open(), "critical_path", &Query::default());
        let step = |row: &String| {
            Vec::from_iter(row.split(',')).first_chunk().map(|[_, own, _, _, _, name]| format!("{name}={own}"))
        };
        Vec::from_iter(rows[1..].iter().filter_map(step)).join(" ")
    }
}

#[test]
fn a_wait_leads_to_its_waker_and_on_through_that_ones_waits() {
    let mut pipeline = Job::new(&[(0, 1000), (10, 900), (10, 950), (10, 990)]);
    pipeline.reaps(3, [20, 990]).woken(3, [30, 950], ObjectKind::Pipe, 2).woken(2, [30, 900], ObjectKind::Pipe, 1);
    assert_eq!(pipeline.path(), "p0=20ms p1=890ms p2=50ms p3=40ms");
}

#[test]
fn the_last_job_is_followed_to_its_start_though_its_parent_reaped_others_meanwhile() {
    assert_eq!(
        Job::new(&[(0, 1000), (10, 980), (10, 990)]).reaps(1, [20, 980]).reaps(2, [980, 990]).path(),
        "p0=20ms p2=980ms"
    );
}

#[test]
fn a_parent_that_was_busy_keeps_its_time_from_a_child_that_ends_just_after_it_asks() {
    assert_eq!(Job::new(&[(0, 1000), (10, 992)]).reaps(1, [990, 992]).path(), "p0=978ms p1=22ms");
}

#[test]
fn a_locks_holder_is_on_the_path_only_while_it_is_waited_for() {
    assert_eq!(
        Job::new(&[(0, 1000), (10, 1000)]).woken(0, [600, 900], ObjectKind::Lock, 1).path(),
        "p0=700ms p1=300ms"
    );
}

#[test]
fn a_slower_producer_has_the_path_though_its_consumer_is_busy_most_of_the_time() {
    let mut job = Job::new(&[(0, 1007), (0, 1000)]);
    for item in 1..=100 {
        job.woken(0, [10 * item - 3, 10 * item], ObjectKind::Pipe, 1);
    }
    assert_eq!(job.path(), "p0=7ms p1=1000ms");
}

#[test]
fn a_child_that_polls_for_its_parent_gets_only_the_wait_for_it() {
    let mut job = Job::new(&[(0, 1000), (0, 1000)]);
    assert_eq!(job.sleeps(1, 0, 200, 5).reaps(1, [850, 1000]).path(), "p0=850ms p1=150ms");
}

#[test]
fn a_server_that_reports_the_end_of_a_killed_worker_gets_only_the_wait_for_that() {
    let mut job = Job::new(&[(0, 1000), (0, 1000)]);
    let source = SignalSource { sender: Sender::Process { pid: 100, label: "p0".into() }, is_reraised: false };
    job.recorder.fork(2, 102, (1, 101), 10 * MS).change(2, Change::SignalSource(Box::new(source)));
    job.recorder.exec(2, 10 * MS, "p2").ended(2, 990 * MS, Status::Signaled(15));
    assert_eq!(job.woken(0, [800, 1000], ObjectKind::Pipe, 1).path(), "p0=800ms p1=10ms p2=190ms");
}

#[test]
fn a_parent_that_polls_leads_to_the_child_but_one_that_merely_sleeps_does_not() {
    assert_eq!(Job::new(&[(0, 1000), (0, 930)]).sleeps(0, 0, 100, 10).path(), "p0=70ms p1=930ms");
    assert_eq!(Job::new(&[(0, 1000), (0, 530)]).sleeps(0, 0, 100, 10).path(), "p0=1000ms");
    assert_eq!(Job::new(&[(0, 1000), (0, 930)]).sleeps(0, 0, 1000, 1).path(), "p0=1000ms");
}

#[test]
fn a_parent_that_polls_leads_to_a_child_that_ended_between_two_sleeps() {
    let mut job = Job::new(&[(0, 1000), (10, 901)]);
    assert_eq!(job.sleeps(0, 100, 100, 8).sleeps(0, 902, 98, 1).path(), "p0=109ms p1=891ms");
}

#[test]
fn a_long_loop_that_polls_leads_to_the_child_that_ended_a_long_run_but_not_to_one_that_ticks() {
    let polled = |sleeps: &[[u64; 3]]| {
        let mut job = Job::new(&[(0, 1000), (0, 3000)]);
        for &[from, each, times] in sleeps {
            job.sleeps(1, from, each, times);
        }
        job.sleeps(0, 0, 100, 10).path()
    };
    assert_eq!(polled(&[[930, 2000, 1]]), "p0=70ms p1=930ms");
    assert_eq!(polled(&[[30, 150, 10]]), "p0=1000ms");
}

#[test]
fn a_loop_that_polls_is_known_though_the_path_comes_to_it_before_the_other_has_finished() {
    let mut job = Job::new(&[(0, 1010), (0, 990), (0, 1005)]);
    assert_eq!(job.sleeps(0, 0, 100, 10).reaps(2, [1003, 1005]).path(), "p0=5ms p1=983ms p2=22ms");
}

#[test]
fn an_idle_child_in_no_known_wait_leads_to_the_busy_sibling_that_ended_with_it() {
    let mut job = Job::new(&[(0, 1000), (10, 980), (10, 990)]);
    for (id, cpu_ms) in [(1, 950), (2, 3)] {
        job.recorder.change(id, Change::Snapshot(ProcessSnapshot { cpu_ns: Some(cpu_ms * MS), ..Default::default() }));
    }
    assert_eq!(job.reaps(1, [20, 980]).reaps(2, [980, 990]).path(), "p0=20ms p1=970ms p2=10ms");
}

#[test]
fn an_unseen_writer_is_inferred_from_who_had_the_pipe_and_was_running() {
    let mut job = Job::new(&[(0, 1000), (0, 1000), (0, 1000), (0, 1000)]);
    let writer = Descriptor { kind: ObjectKind::Pipe, inode: 7, can_write: true, ..Descriptor::default() };
    for id in [1, 2] {
        job.recorder.change(id, Change::Descriptors { time: MS, held: vec![writer.clone()] });
    }
    job.add(0, [100, 900], Summary { kind: ObjectKind::Pipe, id: 7, ..Summary::default() }).sleeps(1, 0, 1000, 1);
    let recording = job.open();
    assert_eq!(csv(&recording, "wait_sum", &Query::default())[2], "44.4,800ms,1,800ms,inferred,a pipe,102,p2,100,p0");
    let first = why::answers(&recording, &Selection::default()).unwrap().remove(0).causes.remove(0);
    assert_eq!((first.kind, &*first.culprit.process, first.is_inferred), (CauseKind::Cpu, "p2", true));
}

#[test]
fn a_process_has_a_pipe_until_it_closes_its_last_descriptor() {
    let mut job = Job::new(&[(0, 1000), (0, 1000), (0, 1000)]);
    let writer = Descriptor { kind: ObjectKind::Pipe, inode: 7, can_write: true, ..Descriptor::default() };
    let both_ways = Descriptor { can_read: true, ..writer.clone() };
    job.recorder.change(1, Change::Descriptors { time: MS, held: vec![writer.clone(), both_ways] });
    job.recorder.change(1, Change::Descriptors { time: 2 * MS, held: vec![writer] });
    job.add(0, [500, 900], Summary { kind: ObjectKind::Pipe, id: 7, ..Summary::default() });
    assert!(csv(&job.open(), "wait_sum", &Query::default())[1].ends_with("inferred,a pipe,101,p1,100,p0"));
}

#[test]
fn a_waiter_is_shown_where_it_was_during_the_work_and_not_in_the_join_that_led_there() {
    let (pipe, child) = (Some(ObjectKind::Pipe), Some(ObjectKind::Child));
    let mut job = Job::new(&[(0, 1000), (0, 1000)]);
    job.woken(0, [0, 700], ObjectKind::Pipe, 1).reaps(1, [700, 1000]);
    job.samples(0, &[(0, "map:2", pipe), (700, "join:3", child)], 1000);
    job.samples(1, &[(0, "work:4", None), (720, "clean_up:5", None)], 1000);
    assert_eq!(job.waiters(), ["work: map (a.py:2) on a pipe", "clean_up: join (a.py:3) on a child's exit"]);
}

#[test]
fn work_that_takes_turns_has_a_waiter_for_each_kind() {
    let (mut job, mut client, mut server) = (Job::new(&[(0, 1000), (0, 1000)]), Vec::new(), Vec::new());
    for start in (0..1000).step_by(100) {
        job.woken(0, [start, start + 60], ObjectKind::Pipe, 1).woken(0, [start + 60, start + 100], ObjectKind::Pipe, 1);
        client.extend([(start, "get:2", Some(ObjectKind::Pipe)), (start + 60, "put:3", Some(ObjectKind::Pipe))]);
        server.extend([(start, "load:4", None), (start + 60, "store:5", None)]);
    }
    job.samples(0, &client, 1000).samples(1, &server, 1000);
    assert_eq!(job.waiters(), ["load: get (a.py:2) on a pipe", "store: put (a.py:3) on a pipe"]);
}

#[test]
fn a_waiters_own_sleep_is_not_where_it_waited() {
    let mut job = Job::new(&[(0, 1000), (0, 1000)]);
    job.sleeps(0, 0, 700, 1).reaps(1, [700, 1000]).samples(1, &[(0, "work:4", None)], 1000);
    job.samples(0, &[(0, "nap:2", Some(ObjectKind::Timer)), (700, "join:3", Some(ObjectKind::Child))], 1000);
    assert_eq!(job.waiters(), ["work: join (a.py:3) on a child's exit"]);
}

#[test]
fn a_wait_that_nothing_explains_is_stated_as_that() {
    let mut job = Job::new(&[(0, 1000)]);
    let recording = job.add(0, [100, 900], Summary { kind: ObjectKind::Futex, id: 7, ..Summary::default() }).open();
    let (answers, mut out) = (why::answers(&recording, &Selection::default()).unwrap(), Vec::new());
    why::write(&answers, &mut out, 120).unwrap();
    let text = String::from_utf8(out).unwrap();
    assert!(text.contains(" 80%   800 ms  not explained by the recording\n") && text.contains("on a futex"), "{text}");
    assert!(why::brief(&answers[0]).is_empty());
}

#[test]
fn more_waits_than_are_kept_in_memory_are_each_counted_once() {
    const TURNS: u64 = 250_000;
    let mut job = Job::new(&[(0, 4 * TURNS), (0, 4 * TURNS)]);
    for turn in 0..TURNS {
        job.woken(0, [4 * turn, 4 * turn + 3], ObjectKind::Pipe, 1).woken(
            1,
            [4 * turn + 3, 4 * turn + 4],
            ObjectKind::Pipe,
            0,
        );
    }
    let recording = job.open();
    let waits = csv(&recording, "wait_sum", &Query::default());
    assert_eq!(
        waits[1..],
        ["75.0,750000ms,250000,3ms,seen,a pipe,101,p1,100,p0", "25.0,250000ms,250000,1ms,seen,a pipe,100,p0,101,p1"]
    );
    let answer = why::answers(&recording, &Selection::default()).unwrap().remove(0);
    let shares = answer
        .causes
        .iter()
        .map(|it| (&*it.culprit.process, (100.0 * it.time_ns as f64 / answer.wall_ns as f64).round()));
    assert_eq!(Vec::from_iter(shares), [("p1", 75.0), ("p0", 25.0)]);
}

proptest! {
    #![proptest_config(seeded())]

    /// Waits may contradict each other in any way, as when a target has written over the link table.
    #[test]
    fn any_waits_give_a_path_that_fills_the_commands_life(
        lives in prop::collection::vec((0..100_u64, 0..100_u64), 0..5),
        waits in prop::collection::vec((0..6_u32, 0..120_u64, 1..60_u64, 0..21_u64, 0..3_u64, 99..107_u32, any::<bool>()), 0..40),
    ) {
        let lives = Vec::from_iter([(0, 100)].into_iter().chain(lives.iter().map(|&(start, life)| (start, start + life))));
        let mut job = Job::new(&lives);
        for (id, start, length, kind, outcome, other, is_seen) in waits {
            let (kind, outcome) = (ObjectKind::from_number(kind).unwrap(), Outcome::from_number(outcome).unwrap());
            let summary = Summary { kind, outcome, id: other.into(), waker: if is_seen { other } else { 0 }, ..Summary::default() };
            job.add(id % lives.len() as u32, [start, start + length], summary);
        }
        let recording = job.open();
        let answer = why::answers(&recording, &Selection::default()).unwrap().remove(0);
        let on_path: u64 = answer.path.iter().map(|(_, during)| during.end - during.start).sum();
        let explained: u64 = answer.causes.iter().map(|cause| cause.time_ns).sum();
        prop_assert!(on_path >= 100 * MS && explained + answer.unexplained_ns <= 100 * MS, "{answer:?}");
        prop_assert!(!csv(&recording, "wait_sum", &Query::default()).is_empty());
    }
}
