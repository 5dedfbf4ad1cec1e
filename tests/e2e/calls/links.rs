//! What each blocking call waited on, how it ended, and who ended it.

use std::collections::HashMap;

use forkline_formats::{Batch, Recording};

use crate::support::{Lab, MUSL_GCC_WITH_KERNEL_HEADERS, may_attach, may_unshare, needs, skip_unless};

/// The waits of the first process that runs `program`, by their starts, as `function|kind|id|name|room|outcome|waker`.
fn waits_of(lab: &Lab, program: &str) -> Vec<String> {
    let (recording, mut waits) = (Recording::open(&lab.path("run.forkline")).unwrap(), Vec::new());
    let gather = |batch: &Batch| {
        for event in &batch.events {
            let Some(wait) = event.detail.wait() else { continue };
            let (function, it, waker) = (&batch.label(event).name, &wait.object, wait.waker.map_or(0, |it| it.tid));
            let object = format!("{:?}|{}|{}|{}", it.kind, it.id, it.name, it.is_for_room);
            waits.push((event.start, format!("{function}|{object}|{:?}|{waker}", wait.outcome)));
        }
        std::io::Result::Ok(())
    };
    let process = recording.tree().iter().find(|it| it.argv().next().is_some_and(|name| name.ends_with(program)));
    recording.read_timeline(process.unwrap(), gather).unwrap();
    waits.sort();
    waits.into_iter().map(|(_, wait)| wait).collect()
}

fn matches(pattern: &str, wait: &str) -> bool {
    pattern.split('|').zip(wait.split('|')).all(|(wanted, found)| wanted == "*" || wanted == found)
}

/// Each line of `expected` must match a wait, in order. ends_waits.c describes the lines.
#[track_caller]
fn assert_waits(expected: &str, waits: &[String]) {
    let (mut rest, mut was_ever_seen) = (waits, HashMap::new());
    assert!(!expected.is_empty());
    for line in expected.lines() {
        let pattern = line.trim_start_matches('?');
        let with_no_waker = format!("{}|0", pattern.rsplit_once('|').unwrap().0);
        let is_it = |wait: &String| matches(pattern, wait) || (line != pattern && matches(&with_no_waker, wait));
        let function = pattern.split('|').next().unwrap();
        let Some(at) = rest.iter().position(is_it) else {
            let similar = Vec::from_iter(waits.iter().filter(|wait| wait.starts_with(function)).take(40));
            let lines = Vec::from_iter(expected.lines().filter(|line| line.contains(function)).take(40));
            panic!("no {line} in its turn among {similar:#?}, for {lines:#?}");
        };
        *was_ever_seen.entry(function).or_insert(false) |= matches(pattern, &rest[at]);
        rest = &rest[at + 1..];
    }
    assert!(was_ever_seen.values().all(|&was_seen| was_seen), "{was_ever_seen:?}");
}

fn profile(lab: &Lab, command: &str) -> String {
    lab.sh(&format!("forkline profile -fo run --osrt-threshold 0 {command}")).ok().stdout
}

#[test]
fn each_kind_of_wait_has_its_object_its_outcome_and_its_waker() {
    needs!(["musl-tools"]);
    for compiler in ["gcc", MUSL_GCC_WITH_KERNEL_HEADERS] {
        let lab = Lab::new().with_build("ends_waits", compiler, "ends_waits").unprivileged();
        assert_waits(&profile(&lab, "./ends_waits"), &waits_of(&lab, "ends_waits"));
    }
}

#[test]
fn links_reach_the_children_of_multiprocessing_and_subprocess() {
    let lab = Lab::new().with("ends_waits.py");
    for method in ["fork", "spawn", "forkserver"] {
        assert_waits(&profile(&lab, &format!("python ends_waits.py {method}")), &waits_of(&lab, "python"));
    }
}

#[test]
fn a_waker_in_a_pid_namespace_has_the_id_that_forkline_sees() {
    skip_unless!(may_unshare("-pf"), "user namespaces are not allowed");
    let lab = Lab::new();
    let job = "read pid rest </proc/self/stat; x=$(until grep -q ') S' /proc/$pid/stat; do :; done; echo; :)";
    std::fs::write(lab.path("job"), job).unwrap();
    profile(&lab, "unshare -Urpf dash job");
    let recording = Recording::open(&lab.path("run.forkline")).unwrap();
    let subshell = recording.tree().iter().filter(|process| process.argv().eq(["dash", "job"])).nth(1).unwrap();
    assert_waits(&format!("read|Pipe|*||false|Returned|{}", subshell.pid()), &waits_of(&lab, "dash"));
}

#[test]
fn a_descriptor_past_the_tables_size_displaces_an_earlier_one() {
    let lab = Lab::new().with("passes_limit");
    let child = profile(&lab, "prlimit --nofile=4000 ./passes_limit descriptors");
    assert_waits(&format!("read|Pipe|*||false|Returned|{child}"), &waits_of(&lab, "passes_limit"));
}

#[test]
fn a_raw_filter_is_not_tripped_and_earlier_descriptors_are_known() {
    let lab = Lab::new().with("filtered_pipes");
    profile(&lab, "sh -c 'echo | ./filtered_pipes'");
    assert_waits("read|Pipe|*||false|Returned|*\nwrite|Unknown|0||false|Returned|0", &waits_of(&lab, "filtered_pipes"));
}

/// A thread passes each line of input through a pipe to the main thread, once that is asleep.
const RELAY: &str = "
import os, sys, threading
from ends_waits import await_sleep
def relay():
    for line in sys.stdin:
        await_sleep(os.getpid())
        os.write(writer, b'x')
    os.close(writer)
reader, writer = os.pipe()
thread = threading.Thread(target=relay)
thread.start()
while not print(thread.native_id, flush=True) and os.read(reader, 1):
    pass
";

#[test]
fn descriptors_from_before_an_attach_are_linked_at_every_attach() {
    skip_unless!(may_attach(), "Yama forbids attaching");
    let lab = Lab::new().with("ends_waits.py");
    std::fs::write(lab.path("relay.py"), RELAY).unwrap();
    let mut job = lab.start("exec python relay.py");
    let thread = job.line();
    for _ in 0..2 {
        lab.attach(&format!("--osrt-threshold 0 {}", job.pid()), || {
            for _ in 0..20 {
                job.send("x\n");
                job.line();
            }
        });
        assert_waits(&format!("read|Pipe|*||false|Returned|{thread}"), &waits_of(&lab, "python"));
    }
    job.finish().ok();
}
