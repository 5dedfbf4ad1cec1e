//! However a process starts and ends, its ranges are recorded, as its own.

use crate::support::{Lab, Recorded};

/// Also checks that each range from signed.h went to the thread that emitted it, within its process's life.
#[track_caller]
pub fn assert_counts(recorded: &Recorded, counts: &[&str]) {
    assert_eq!(recorded.counts(), counts);
    assert_eq!(recorded.lost(), 0);
    let misplaced = "SELECT text FROM NVTX_EVENTS e JOIN FORKLINE_PROCESSES p ON globalTid >> 24 = globalPid >> 24
                     WHERE uint64Value != globalTid & 0xffffffffffff OR e.start < p.start OR e.end > p.end";
    assert_eq!(recorded.rows(misplaced), [""; 0]);
}

#[test]
fn a_child_has_its_own_timeline_however_it_is_born() {
    let lab = Lab::new().with("each_birth").unprivileged();
    for how in ["fork", "_Fork", "clone", "silent-clone", "vfork", "posix_spawn"] {
        let recorded = lab.undisturbed(&format!("./each_birth {how}"));
        assert_counts(&recorded, &["after|2|1", "before|2|1", "child|5|1", "outer|1|1"]);
        let inside = "SELECT r.name FROM ranges r, ranges o WHERE o.name = 'outer' AND r.start > o.start
                      AND r.end < o.end GROUP BY r.name ORDER BY min(r.start)";
        assert_eq!(recorded.rows(inside), ["before", "child", "after"], "{how}");
        let family = "SELECT p.events, c.events, c.exitCode FROM FORKLINE_PROCESSES c
                      JOIN FORKLINE_PROCESSES p ON c.parentId = p.id AND c.ppid = p.pid";
        assert_eq!(recorded.rows(family), ["5|5|0"], "{how}");
    }
}

#[test]
fn an_exec_with_an_empty_environment_is_hooked_again() {
    let lab = Lab::new().with("emit").unprivileged();
    assert_counts(&lab.undisturbed("./emit before 3 env -i ./emit after 5"), &["after|5|1", "before|3|1"]);
}

#[test]
fn an_exec_from_a_thread_ends_every_open_range() {
    let recorded = Lab::new().with("thread_execs_in_range").undisturbed("./thread_execs_in_range");
    assert_counts(&recorded, &["after|3|1", "first|1|1", "second|1|1"]);
    let ended = "SELECT name FROM ranges WHERE unfinished AND end <= (SELECT max(start) FROM FORKLINE_EXECS)
                 ORDER BY start";
    assert_eq!(recorded.rows(ended), ["first", "second"]);
}

#[test]
fn an_environment_cleared_before_the_first_call_loses_nothing() {
    let lab = Lab::new().with("clears_environment");
    assert_counts(&lab.undisturbed("./clears_environment"), &["cleared|3|1"]);
    let script = "import os; os.environ.clear(); import nvtx; nvtx.push_range('python'); nvtx.pop_range()";
    assert_counts(&lab.undisturbed(&format!("python -c \"{script}\"")), &["python|1|1"]);
}

#[test]
fn the_users_own_preload_stays() {
    let lab = Lab::new().with("emit").with_build("greeting_preload", "gcc -shared -fPIC", "own.so");
    let (finished, recorded) = lab.profile("env LD_PRELOAD=./own.so ./emit work 2 printenv LD_PRELOAD");
    assert_eq!(finished.ok().stdout, "preloaded\npreloaded\n./own.so\n");
    assert_counts(&recorded, &["work|2|1"]);
}

#[test]
fn a_chain_of_scripts_and_a_static_launcher_is_followed() {
    let lab = Lab::new().with("emit").with_build("bare_launcher", "gcc -static", "launcher");
    lab.sh(r"printf '#!/bin/sh\n./inner | cat\n./emit last 1\n' > outer
             printf '#!/usr/bin/env bash\n(./launcher ./emit deep 4) & wait\n' > inner; chmod +x outer inner")
        .ok();
    assert_counts(&lab.undisturbed("./outer"), &["deep|4|1", "last|1|1"]);
}

#[test]
fn hundreds_of_children_are_forked_while_threads_emit() {
    let (finished, recorded) = Lab::new().with("forks_among_threads").profile("./forks_among_threads");
    finished.ok();
    assert_counts(&recorded, &["child|3000|300", "main|1|1", "thread|60000|1"]);
}

#[test]
fn a_death_ends_the_open_ranges_and_loses_none() {
    let lab = Lab::new().with("dies_in_range");
    for signal in [libc::SIGKILL, libc::SIGSEGV, libc::SIGABRT] {
        let (finished, recorded) = lab.profile(&format!("./dies_in_range {signal}"));
        assert_eq!(finished.status.code(), Some(128 + signal));
        assert_counts(&recorded, &["done|1000|1", "pushed|1|1", "started|1|1"]);
        assert_eq!(recorded.rows("SELECT name FROM ranges WHERE unfinished ORDER BY start"), ["pushed", "started"]);
        assert_eq!(recorded.one::<i32>("SELECT signal FROM FORKLINE_PROCESSES"), signal);
    }
}

#[test]
fn recording_needs_and_keeps_no_descriptor() {
    let (finished, recorded) = Lab::new().with("closes_every_fd").unprivileged().profile("./closes_every_fd");
    finished.ok();
    assert_counts(&recorded, &["child|3|1", "parent|2|1"]);
}

#[test]
fn a_daemon_is_waited_for_with_a_hint() {
    let lab = Lab::new().with("leaves_daemon");
    let job = lab.start("exec forkline profile -o run ./leaves_daemon");
    let hint = job.error_line();
    assert!(hint.contains("waiting for 1 process") && hint.contains("--wait primary"), "{hint}");
    assert_eq!(job.finish().status.code(), Some(7));
    assert_counts(&lab.open("run"), &["early|1|1", "late|1|1"]);
}

#[test]
fn wait_primary_leaves_a_daemon_running() {
    let lab = Lab::new().with("leaves_daemon");
    let mut job = lab.start("exec forkline profile --wait primary -o run ./leaves_daemon");
    assert_eq!(job.wait().code(), Some(7));
    assert_eq!(job.finish().stdout, "done\n");
    let recorded = lab.open("run");
    assert_counts(&recorded, &["early|1|1"]);
    assert_eq!(recorded.rows("SELECT events FROM FORKLINE_PROCESSES WHERE end IS NULL"), ["1"]);
}

#[test]
fn wait_primary_sees_the_end_of_a_child_that_has_just_exited() {
    let lab = Lab::new().with("outruns_dying_child");
    for _ in 0..5 {
        let (finished, recorded) = lab.profile("--wait primary ./outruns_dying_child");
        finished.ok();
        assert_eq!(recorded.findings("still-running"), [""; 0]);
        assert_eq!(recorded.rows("SELECT exitCode FROM FORKLINE_PROCESSES ORDER BY id"), ["0", "3"]);
    }
}

#[test]
fn times_agree_with_the_monotonic_clock_across_processes() {
    const CALIBRATION_ERROR_NS: i64 = 50_000;
    let lab = Lab::new().with("reads_clock");
    for variables in ["", "FORKLINE_CLOCK=monotonic"] {
        let readings = lab.sh(&format!("{variables} forkline profile -fo run ./reads_clock")).ok().stdout;
        let times = lab.open("run").rows("SELECT start FROM NVTX_EVENTS ORDER BY text");
        assert_eq!(times.len(), 8);
        // Each mark bounds the clock's reading at the recording's start, and one reading must suit them all.
        let number = |text: &str| text.parse::<i64>().unwrap();
        let bounds = readings.lines().zip(&times).map(|(line, time)| {
            let (before, after) = line.split_once(' ').unwrap();
            (number(before) - number(time), number(after) - number(time))
        });
        let (earliest, latest) = bounds.reduce(|a, b| (a.0.max(b.0), a.1.min(b.1))).unwrap();
        assert!(earliest <= latest + CALIBRATION_ERROR_NS, "{variables}: off by {} ns", earliest - latest);
    }
}
