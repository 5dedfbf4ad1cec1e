//! Ctrl-C, a scheduler's signals, the death of forkline itself, and `--wait primary`.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use nix::sys::signal::Signal::*;

use super::delivery::expect_once;
use crate::support::{Job, Lab, wait_until};

/// Until the file, which is still being written, has this many ranges.
pub fn wait_for_ranges(lab: &Lab, count: i64) {
    wait_until("the file has the ranges", || {
        lab.sh("forkline tree run").status.success()
            && lab.open("run").one::<i64>("SELECT count(*) FROM ranges") == count
    });
}

#[test]
fn ctrl_c_arrives_once_and_the_shutdown_is_recorded() {
    let lab = Lab::new().with("signal-log");
    for send in [Job::signal, Job::signal_group] {
        let job = lab.start("exec forkline profile -fo run ./signal-log handler");
        assert_eq!(job.line(), "ready");
        send(&job, SIGINT);
        expect_once(&job, SIGINT);
        job.signal(SIGURG);
        job.finish().ok();
        assert_eq!(lab.open("run").counts(), ["signal|2|1"]);
    }
}

#[test]
fn a_childs_shutdown_is_recorded_after_ctrl_c_has_killed_the_root() {
    let lab = Lab::new().with("emit");
    let child = r#"trap "./emit shutdown 3; exit" INT; echo ready; while :; do sleep 0.01; done"#;
    let job =
        lab.start(&format!("exec forkline profile -o run sh -c 'env --default-signal sh -c \"$0\" & wait' '{child}'"));
    assert_eq!(job.line(), "ready");
    job.signal_group(SIGINT);
    let finished = job.finish();
    assert_eq!((finished.status.code(), finished.stderr.contains("left to run")), (Some(130), false));
    assert_eq!(lab.open("run").counts(), ["shutdown|3|1"]);
}

#[test]
fn a_second_ctrl_c_returns_though_a_grandchild_ignores_it() {
    let lab = Lab::new().with("on-demand").with("signal-log");
    // A shell has its background jobs ignore SIGINT.
    let target = "sh -c 'exec 3<&0; (./on-demand <&3; :) & exec ./signal-log handler'";
    let mut job = lab.start(&format!("exec forkline profile -o run {target}"));
    assert_eq!(job.line(), "ready");
    job.send("5\n");
    assert_eq!(job.line(), "5");
    job.signal_group(SIGINT);
    expect_once(&job, SIGINT);
    job.signal_group(SIGINT);
    assert_eq!((job.line(), job.wait().code()), ("2 0".to_owned(), Some(130)));
    job.send("5\n");
    assert_eq!(job.line(), "10");
    job.signal_group(SIGURG);
    job.finish();
    let recorded = lab.open("run");
    assert_eq!(recorded.one::<i64>("SELECT count(*) FROM ranges WHERE name != 'signal'"), 6);
    assert_eq!(recorded.findings("still-running").len(), 3);
    assert_eq!(lab.sh("forkline tree run").ok().stderr, "");
}

#[test]
fn one_signal_ends_the_wait_for_a_daemon_that_will_not_heed_it() {
    let lab = Lab::new();
    for (send, signal) in [(Job::signal_group as fn(&Job, _), SIGINT), (Job::signal, SIGTERM)] {
        let mut job = lab.start("exec forkline profile -fo run sh -c 'exec 3<&0; cat <&3 & exit 4'");
        assert!(job.error_line().contains("Press Ctrl-C"));
        send(&job, signal);
        assert_eq!(job.wait().code(), Some(4));
        job.send("alive\n");
        assert_eq!(job.finish().stdout, "alive\n");
    }
}

#[test]
fn a_signal_at_any_moment_of_a_short_run_leaves_a_whole_file_or_none() {
    let lab = Lab::new().with("emit");
    for step in 0..60 {
        let job = lab.start(&format!("exec forkline profile -o run{step} ./emit work 20000"));
        std::thread::sleep(Duration::from_micros(step * step * 10));
        [Job::signal, Job::signal_group][step as usize % 2](&job, SIGTERM);
        let finished = job.finish();
        assert!(matches!(finished.status.code(), None | Some(0 | 143)), "{finished:#?}");
        assert!(!finished.stderr.contains("cannot"), "{finished:#?}");
        if finished.status.code().is_some() || lab.path(&format!("run{step}.forkline")).exists() {
            assert_eq!(lab.sh(&format!("forkline tree run{step}")).ok().stderr, "");
        }
    }
}

#[test]
fn term_and_then_kill_leave_what_was_emitted() {
    let lab = Lab::new().with("signal-log");
    let job = lab.start("exec forkline profile -o run ./signal-log handler");
    assert_eq!(job.line(), "ready");
    job.signal_group(SIGTERM);
    wait_for_ranges(&lab, 1);
    job.signal_group(SIGKILL);
    assert_eq!(job.finish().status.signal(), Some(SIGKILL as i32));
    assert_eq!(lab.open("run").counts(), ["signal|1|1"]);
}

#[test]
fn the_job_outlives_forkline_and_the_file_has_its_open_ranges() {
    let lab = Lab::new().with("on-demand");
    let mut job = lab.start("exec forkline profile -o run --buffer-size 64K ./on-demand");
    job.send("1000\n");
    wait_for_ranges(&lab, 1001);
    job.signal(SIGKILL);
    job.wait();
    job.send("100000\n");
    assert_eq!(job.finish().stdout, "1000\n101000\n");
    let unfinished = lab.open("run").rows("SELECT unfinished, count(*) FROM ranges GROUP BY 1");
    assert_eq!(unfinished, ["0|1000", "1|1"]);
    assert!(lab.sh("forkline tree run").ok().stderr.contains("cut short"));
}

#[test]
fn a_busy_tree_outlives_forkline() {
    let lab = Lab::new().with("busy-tree");
    for step in 0..10 {
        let job = lab.start("exec forkline profile -fo run --buffer-size 16K ./busy-tree");
        assert_eq!(job.line(), "busy");
        std::thread::sleep(Duration::from_millis(step));
        job.signal(SIGKILL);
        let finished = job.finish();
        assert_eq!(finished.stdout, "done\n", "{finished:#?}");
        // The loader of a program that was just starting finds the payload gone.
        assert!(finished.stderr.lines().all(|line| line.contains("cannot be preloaded")), "{finished:#?}");
        lab.sh("forkline tree run").ok();
    }
}

#[test]
fn wait_primary_leaves_a_busy_tree_unharmed() {
    let lab = Lab::new().with("busy-tree");
    for _ in 0..10 {
        let root =
            "sh -c 'exec 3<&0; { ./busy-tree <&3 | { read busy; echo >under-way; cat; }; } & read line <under-way'";
        let mut job = lab
            .start(&format!("rm -f under-way; mkfifo under-way; exec forkline profile -fo run --wait primary {root}"));
        assert!(job.wait().success());
        let finished = job.finish();
        assert_eq!(finished.stdout, "done\n", "{finished:#?}");
        assert!(finished.stderr.lines().all(|line| line.starts_with("forkline: ")), "{finished:#?}");
        assert_eq!(lab.sh("forkline tree run").ok().stderr, "");
    }
}

#[test]
fn wait_primary_leaves_a_repeated_call_waiting() {
    let lab = Lab::new().with("left-waiting");
    let mut job = lab.start("exec forkline profile --wait primary ./left-waiting");
    assert!(job.wait().success());
    assert_eq!(job.finish().stdout, "woken by stdin\n");
}
