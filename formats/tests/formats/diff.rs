//! `diff` on recordings whose every time is chosen.

use std::sync::Arc;

use forkline_formats::analysis::diff::{self, Diff, Run};
use forkline_formats::assemble::SampleEncoder;
use forkline_formats::model::{
    Blocked, CodeOrigin, Frame, Measure, ObjectKind, ProcessSnapshot, Sample, Status, ThreadState, ThreadTimes,
    WaitObject,
};
use forkline_formats::{Change, ProcessId, Recording};
use serde_json::Value;

use crate::cupti::*;
use crate::sampler::{MS, stack};
use crate::support::*;

/// A program with one thread, to which things happen one after another.
struct Job {
    recorder: Recorder,
    samples: SampleEncoder,
    target: Target,
    now: u64,
    times: ThreadTimes,
    children: u32,
    depth: u32,
    file: (&'static str, u32),
}

impl Job {
    fn new() -> Self {
        let mut recorder = Recorder::new();
        recorder.root(0, 100, "python").flush_notes(0);
        let (samples, target) = (SampleEncoder::new(ProcessId(0), 100, 0), Target::new(0, 100));
        Self {
            recorder,
            samples,
            target,
            now: 10,
            times: ThreadTimes::default(),
            children: 0,
            depth: 0,
            file: ("a.py", 1),
        }
    }

    /// Functions that begin with `lib_` are of the standard library.
    fn sample(&mut self, tid: u32, state: ThreadState, frames: &str, object: Option<ObjectKind>) {
        let place = |frame: Arc<Frame>| match frame.function.starts_with("lib_") {
            true => Frame { origin: CodeOrigin::Standard, file: "lib.py".into(), ..(*frame).clone() },
            false => Frame { file: self.file.0.into(), first_line: self.file.1, ..(*frame).clone() },
        };
        let stack = stack(frames).into_iter().map(place).map(Arc::new).collect();
        let blocked = object.map(|kind| {
            Arc::new(Blocked {
                objects: vec![WaitObject::new(kind, 0)],
                is_timed: kind == ObjectKind::Timer,
                holder: None,
            })
        });
        self.recorder.change(0, Change::PythonSampled);
        self.samples.add(&Sample { tid, time: self.now, measure: Measure::Wall(state), stack, blocked });
    }

    fn unsampled(&mut self, ms: u64) -> &mut Self {
        (self.now, self.times.cpu_ns) = (self.now + ms * MS, self.times.cpu_ns + ms * MS);
        self
    }

    fn run(&mut self, frames: &str, ms: u64) -> &mut Self {
        self.sample(100, ThreadState::OnCpu, frames, None);
        self.unsampled(ms)
    }

    fn queue(&mut self, frames: &str, ms: u64) -> &mut Self {
        self.sample(100, ThreadState::Queued, frames, None);
        (self.now, self.times.queued_ns) = (self.now + ms * MS, self.times.queued_ns + ms * MS);
        self
    }

    fn sleep(&mut self, frames: &str, ms: u64) -> &mut Self {
        self.sample(100, ThreadState::Sleeping, frames, Some(ObjectKind::Timer));
        self.now += ms * MS;
        self
    }

    /// A second thread, which waits from now to the end.
    fn bystander(&mut self, tid: u32, frames: &str, object: ObjectKind) -> &mut Self {
        self.recorder.change(0, Change::ThreadStarted { tid, time: self.now, creator: Some(100) });
        self.sample(tid, ThreadState::Sleeping, frames, Some(object));
        self
    }

    fn range(&mut self, name: &str, inside: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.target.emit(100, [(self.now + 1, push(name, self.depth))]);
        (self.now, self.depth) = (self.now + 1, self.depth + 1);
        inside(self);
        (self.now, self.depth) = (self.now + 1, self.depth - 1);
        self.target.emit(100, [(self.now, pop(self.depth))]);
        self
    }

    fn spawn(&mut self, command: &str, ms: u64) -> &mut Self {
        self.children += 1;
        let (id, end) = (self.children, self.now + ms * MS);
        self.recorder.fork(id, 100 + id, (0, 100), self.now).exec(id, self.now, command);
        self.recorder.change(id, cpu_time(ms * MS)).ended(id, end, Status::Exited(0));
        self.now = end;
        self
    }

    fn finish(&mut self) -> Recording {
        for chunk in self.samples.flush() {
            self.recorder.append(chunk);
        }
        self.recorder.flush_events(&mut self.target).change(0, cpu_time(self.times.cpu_ns));
        self.recorder.change(0, Change::ThreadTimes { tid: 100, times: self.times });
        self.recorder.ended(0, self.now + 1, Status::Exited(0)).finish(self.now + 1).open()
    }
}

fn cpu_time(ns: u64) -> Change {
    Change::Snapshot(ProcessSnapshot { cpu_ns: Some(ns), ..ProcessSnapshot::default() })
}

fn compare(before: &Recording, after: &Recording) -> Diff {
    Diff::new(Run::read(before).unwrap(), Run::read(after).unwrap())
}

fn rows(diff: &Diff) -> Vec<Value> {
    let mut out = Vec::new();
    diff::write_json(diff, &mut out).unwrap();
    serde_json::from_slice(&out).unwrap()
}

/// The items beyond noise, in order.
fn changes(diff: &Diff) -> Vec<String> {
    let line = |row: &Value| ["Verdict", "Kind", "Name"].map(|heading| row[heading].as_str().unwrap()).join(" ");
    rows(diff).iter().zip(&diff.changes).filter(|(_, it)| it.verdict.is_change()).map(|(row, _)| line(row)).collect()
}

fn screen(diff: &Diff) -> String {
    let mut out = Vec::new();
    diff::write_columns(diff, &mut out, Some(100)).unwrap();
    String::from_utf8(out).unwrap()
}

fn fails(diff: &Diff, percent: f64) -> bool {
    !diff.regressions_above(percent).is_empty()
}

/// Fifty steps of three functions, with these milliseconds of each and of queueing.
fn steps(job: &mut Job, [parse, encode, score, queued]: [u64; 4]) -> Recording {
    for _ in 0..50 {
        job.run("main:1 parse:2", parse).run("main:1 encode:3 lib_dumps:4 lib_write:5", encode);
        job.run("main:1 score:6", score).queue("main:1 score:6", queued);
    }
    job.finish()
}

fn stepped(ms: [u64; 4]) -> Recording {
    steps(&mut Job::new(), ms)
}

#[test]
fn the_function_that_slowed_is_first_though_its_file_and_line_moved() {
    let mut moved = Job { file: ("b.py", 40), ..Job::new() };
    let diff = compare(&stepped([40, 20, 40, 0]), &steps(&mut moved, [40, 40, 40, 0]));
    assert_eq!(changes(&diff), ["slower function encode (b.py:40)", "slower program python"]);
    let first = &rows(&diff)[0];
    assert_eq!((&first["Change (ns)"], &first["Change (%)"]), (&1_000_000_000.into(), &100.0.into()));
    assert_eq!(first["Mostly In"], "lib_dumps (lib.py)");
    assert_eq!([fails(&diff, 19.0), fails(&diff, 21.0)], [true, false]);
    assert!(screen(&diff).starts_with("encode (b.py:40) takes 1.00 s more CPU time (+100%)."), "{}", screen(&diff));
}

#[test]
fn an_improvement_is_listed_and_passes() {
    let diff = compare(&stepped([40, 40, 40, 0]), &stepped([20, 20, 40, 0]));
    assert_eq!(changes(&diff).iter().filter(|line| line.starts_with("faster function")).count(), 2);
    assert!(!fails(&diff, 0.0) && changes(&diff).iter().all(|line| line.starts_with("faster")), "{}", screen(&diff));
}

#[test]
fn a_busy_machine_is_no_regression_and_hides_none() {
    let (quiet, busy) = (stepped([40, 20, 40, 0]), stepped([51, 24, 50, 200]));
    let diff = compare(&quiet, &busy);
    assert!(changes(&diff).is_empty() && !fails(&diff, 0.0), "{}", screen(&diff));
    assert!(screen(&diff).starts_with("No change beyond noise.") && screen(&diff).contains("machine was busy"));

    let diff = compare(&busy, &stepped([40, 45, 40, 0]));
    assert!(changes(&diff)[0] == "slower function encode (a.py:1)" && fails(&diff, 10.0), "{}", screen(&diff));
}

#[test]
fn on_an_idle_machine_a_fifth_more_of_everything_fails() {
    let diff = compare(&stepped([40, 20, 40, 0]), &stepped([48, 24, 48, 0]));
    assert!(fails(&diff, 10.0), "{}", screen(&diff));
}

#[test]
fn a_few_samples_are_noise() {
    let job = |samples| {
        let mut job = Job::new();
        for at in 0..20 {
            job.run(if at < samples { "rare:1" } else { "common:1" }, 10).run("other:1", 10);
        }
        job.finish()
    };
    assert_eq!(changes(&compare(&job(4), &job(13))), [""; 0]);
}

#[test]
fn one_sample_that_a_starved_sampler_held_for_long_is_noise() {
    let job = |held_in| Job::new().run("work:1", 900).queue("work:1", 2000).run(held_in, 100).finish();
    assert_eq!(changes(&compare(&job("work:1"), &job("rare:1"))), [""; 0]);
}

#[test]
fn work_that_runs_to_a_deadline_is_no_slower_for_getting_more_of_the_cpu() {
    let job = |ms| Job::new().run("spin:1", ms).queue("spin:1", 2000 - ms).finish();
    let diff = compare(&job(600), &job(1900));
    assert!(changes(&diff).is_empty() && !fails(&diff, 0.0), "{}", screen(&diff));
}

#[test]
fn a_new_sleep_is_blamed_and_not_those_that_wait_or_poll_meanwhile() {
    let job = |nap_ms| {
        let mut job = Job::new();
        job.bystander(101, "collect:1", ObjectKind::Semaphore).bystander(102, "heartbeat:1", ObjectKind::Timer);
        for _ in 0..10 {
            job.run("main:1 work:2", 100).sleep("main:1 fetch:3 lib_retry:4", nap_ms);
        }
        job.run("main:1", 50).finish()
    };
    let diff = compare(&job(0), &job(50));
    assert_eq!(changes(&diff), ["new wait fetch (a.py:1)"], "{}", screen(&diff));
    assert_eq!(rows(&diff).iter().filter(|row| row["Verdict"] == "indirect").count(), 2);
    assert!(fails(&diff, 40.0));
}

#[test]
fn the_inner_range_comes_before_the_outer_and_before_a_function_that_all_ranges_share() {
    let job = |load_ms| {
        let mut job = Job::new();
        for _ in 0..20 {
            job.range("step", |job| {
                job.range("load", |job| job.run("spin:1", load_ms)).range("train", |job| job.run("spin:1", 60))
            });
        }
        job.finish()
    };
    let changes = changes(&compare(&job(20), &job(50)));
    assert_eq!((&*changes[0], &*changes[changes.len() - 1]), ("slower range load", "slower range step"), "{changes:?}");
}

#[test]
fn a_build_names_the_file_and_matches_temporary_names() {
    let build = |folder: &str, [assembly, script]: [&str; 2], parser_ms, last: &str| {
        let mut job = Job::new();
        for (file, ms) in [("lexer", 300), ("parser", parser_ms), ("main", 300), ("util", 300)] {
            job.spawn(&format!("cc1 -O2 {folder}/{file}.c -o /tmp/{assembly}.s"), ms);
        }
        job.spawn(&format!("/tmp/{script}"), 500).spawn(last, 200).finish()
    };
    let before = build("/old", ["ccAb12Cd", "tmpk2_x9abc"], 300, "gzip");
    let diff = compare(&before, &build("/new", ["ccZZyyXX", "tmpqwertyui"], 1100, "xz"));
    let expected = ["slower command cc1 parser.c", "slower program cc1", "gone program gzip", "new program xz"];
    assert_eq!(changes(&diff), expected, "{}", screen(&diff));
}

#[test]
fn kernels_are_compared_and_count_towards_the_limit() {
    let job = |gemm_ms: u64| {
        let mut job = Job::new();
        let launch = |at: u64| {
            let (name, ms) = if at.is_multiple_of(2) { ("gemm", gemm_ms) } else { ("relu", 5) };
            kernel(name, at as u32, (0, 7), [at * 20 * MS, (at * 20 + ms) * MS])
        };
        job.target.cuda([device(0, 0xab, "H100"), context(0)]).cuda((1..=40).map(launch));
        job.target.die(1000 * MS);
        job.recorder.flush_cuda(0, &mut job.target);
        job.unsampled(1000).finish()
    };
    let diff = compare(&job(5), &job(7));
    assert_eq!(changes(&diff), ["slower kernel gemm"]);
    assert_eq!(diff.regressions_above(10.0), ["GPU time grew by 20.0%"]);
}

#[test]
fn what_only_one_recording_could_see_is_a_note_and_no_change() {
    let full = Job::new().range("step", |job| job.run("work:1", 1000)).finish();
    let bare = Job::new().unsampled(1000).finish();
    for (diff, side) in [(compare(&full, &bare), "AFTER"), (compare(&bare, &full), "BEFORE")] {
        assert_eq!(changes(&diff), [""; 0]);
        let notes = diff.notes.join("\n");
        assert!(notes.contains(&format!("{side} has no NVTX ranges")), "{notes}");
        assert!(notes.contains(&format!("{side} lacks Python samples of python")), "{notes}");
    }
}

#[test]
fn too_many_names_are_folded_and_the_one_that_matters_is_kept() {
    let job = |planted_ms, salt: u64| {
        let mut job = Job::new();
        job.range("planted", |job| job.unsampled(planted_ms));
        for number in 0..60_000 {
            let letters = String::from_iter((number + salt).to_string().bytes().map(|digit| char::from(digit + 55)));
            job.range(&format!("item {number}"), |job| job).range(&letters, |job| job);
        }
        job.finish()
    };
    let diff = compare(&job(500, 0), &job(1500, 60_000));
    assert_eq!(changes(&diff)[0], "slower range planted");
    assert!(diff.changes.len() < 60_000 && diff.notes[0].contains("The briefest are left out"), "{:?}", diff.notes);
}

#[test]
fn numbered_ranges_are_instances_of_one() {
    let job = |ms| {
        let mut job = Job::new();
        for number in 0..200 {
            job.range(&format!("batch {number}"), |job| job.unsampled(ms));
        }
        job.finish()
    };
    assert_eq!(changes(&compare(&job(2), &job(4)))[0], "slower range batch #");
}

#[test]
fn hostile_names_stay_text() {
    let job = |ms| Job::new().range("=cmd()\x1b[2J\u{202e}", |job| job.unsampled(ms)).finish();
    let diff = compare(&job(100), &job(900));
    let (mut csv, mut json) = (Vec::new(), Vec::new());
    diff::write_csv(&diff, &mut csv).unwrap();
    diff::write_json(&diff, &mut json).unwrap();
    let [csv, json] = [csv, json].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(csv.contains(r"range,'=cmd()\x1b[2J\u{202e},slower"), "{csv}");
    assert_eq!(rows(&diff)[0]["Name"], "=cmd()\x1b[2J\u{202e}");
    assert!(!(csv + &json + &screen(&diff)).contains(['\x1b', '\u{202e}']));
}
