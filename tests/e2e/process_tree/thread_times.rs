//! Each thread has the CPU time that it used in the recording.

use forkline_formats::Recording;

use crate::support::{Job, Lab, may_attach, skip_unless};

fn has_schedstat() -> bool {
    std::fs::read_to_string("/proc/thread-self/schedstat").is_ok_and(|text| text.trim() != "0 0 0")
}

/// Has the program spin once more. Returns its main thread's CPU time so far, in milliseconds.
fn spin(job: &mut Job) -> u64 {
    job.send("\n");
    job.line().trim().parse().unwrap()
}

/// Checks that both threads have one spin, and that the main one has at most `limit_ms`.
#[track_caller]
fn assert_one_spin_each(lab: &Lab, limit_ms: u64) {
    let recording = Recording::open(&lab.path("run.forkline")).unwrap();
    let threads = &recording.tree().iter().next().unwrap().threads;
    let cpu_ms = Vec::from_iter(threads.iter().map(|thread| thread.times.unwrap().cpu_ns / 1_000_000));
    assert!(matches!(cpu_ms[..], [main, other] if (50..=limit_ms).contains(&main) && other >= 50), "{cpu_ms:?}");
}

#[test]
fn a_thread_that_ends_has_its_times() {
    skip_unless!(has_schedstat(), "the kernel has no schedstat");
    let lab = Lab::new().with("spins_in_threads");
    let used = lab.sh("echo | forkline profile -fo run ./spins_in_threads").ok().stdout;
    assert_one_spin_each(&lab, used.trim().parse::<u64>().unwrap() + 49);
}

#[test]
fn a_session_counts_from_its_start() {
    skip_unless!(has_schedstat(), "the kernel has no schedstat");
    let lab = Lab::new().with("spins_in_threads");
    let mut job = lab.start("exec forkline launch ./spins_in_threads");
    let before = spin(&mut job);
    lab.sh("forkline start -fo run").ok();
    let after = spin(&mut job);
    lab.sh("forkline stop").ok();
    assert_one_spin_each(&lab, after - before + 49);
}

#[test]
fn an_attach_counts_from_its_start() {
    skip_unless!(has_schedstat() && may_attach(), "the kernel has no schedstat, or forbids an attach");
    let lab = Lab::new().with("spins_in_threads");
    let mut job = lab.start("exec ./spins_in_threads");
    let (before, mut after) = (spin(&mut job), 0);
    lab.attach(&job.pid().to_string(), || after = spin(&mut job));
    assert_one_spin_each(&lab, after - before + 49);
}
