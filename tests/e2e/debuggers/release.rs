//! `forkline release`.

use super::other_tracers::GDB;
use crate::support::{Job, Lab, as_each_user, needs, wait_until};

/// Returns once each of its threads is in `epoll_wait`.
fn start_waiter(lab: &Lab, wrapper: &str) -> (Job, String) {
    let job = lab.start(&format!("exec forkline profile -fo run {wrapper} ./waits_in_epoll"));
    let pid = job.line();
    wait_until("its threads wait", || {
        lab.sh(&format!("grep -l '^State:.S' /proc/{pid}/task/*/status")).stdout.lines().count() == 3
    });
    (job, pid)
}

#[test]
fn a_released_process_notices_nothing_and_is_still_recorded() {
    as_each_user(Lab::new().with("waits_in_epoll"), |lab| {
        let (job, pid) = start_waiter(lab, "");
        lab.sh(&format!("forkline release {pid}")).ok();
        assert_eq!(lab.sh(&format!("grep -h TracerPid /proc/{pid}/task/*/status")).stdout, "TracerPid:\t0\n".repeat(3));
        assert!(lab.sh(&format!("forkline release {pid}")).stderr.contains("not being traced"));
        assert_eq!(job.finish().status.code(), Some(7));
        let recorded = lab.open("run");
        assert_eq!(recorded.counts(), ["after|3|1", "before|3|1"]);
        assert!(recorded.finding("released").contains("forkline release"));
        assert!(lab.sh("forkline explain run").stdout.contains("exit 7"));
    });
}

#[test]
fn gdb_attaches_to_a_released_child() {
    needs!(["gdb"]);
    let lab = Lab::new().with("waits_in_epoll").unprivileged();
    // `cat` never reaps it, so its status can be read on any kernel.
    let (mut job, pid) = start_waiter(&lab, "sh -c 'mkfifo gate; exec 3<&0; $0 <&3 & exec cat gate'");
    let gdb = lab.sh(&format!("forkline release {pid} && touch debugged && {GDB} -p {pid} -ex 'thread apply all bt'"));
    assert_eq!(gdb.stdout.matches(" in work ").count(), 3, "{gdb:?}");
    job.send("\n");
    wait_until("its end is recorded", || lab.sh("forkline explain run").stdout.contains("exit 7"));
    lab.sh(": >gate").ok();
    job.finish().ok();
    assert_eq!(lab.open("run").counts(), ["after|3|1", "before|3|1"]);
}

#[test]
fn a_process_whose_leader_has_exited_can_be_released() {
    let lab = Lab::new().with("leader_exits_first").unprivileged();
    let job = lab.start("exec forkline profile -o run ./leader_exits_first");
    lab.sh(&format!("forkline release {}", job.line())).ok();
    assert_eq!(job.finish().status.code(), Some(7));
    assert_eq!(lab.open("run").counts(), ["leader|1|1", "survivor|2|1"]);
}

#[test]
fn release_sends_nothing_to_another_tracer() {
    needs!(["strace"]);
    let lab = Lab::new();
    let job = lab.start("exec strace -o /dev/null sh -c 'echo $$; read go; true'");
    let refusal = lab.sh(&format!("forkline release {}", job.line()));
    assert!(!refusal.status.success() && refusal.stderr.contains("not forkline"), "{refusal:?}");
    job.finish().ok();
}

#[test]
fn a_process_may_be_released_amid_its_forks_and_threads() {
    let lab = Lab::new().with("never_rests").unprivileged();
    for _ in 0..5 {
        let job = lab.start("rm -f over; exec forkline profile -fo run ./never_rests");
        let pid = job.line();
        let tracers =
            lab.sh(&format!("forkline release {pid} && grep -sh TracerPid /proc/{pid}/task/*/status; : >over"));
        assert!(tracers.stdout.lines().count() >= 4, "{tracers:?}");
        assert!(tracers.stdout.lines().all(|line| line.ends_with("\t0")), "{tracers:?}");
        let started: u32 = job.finish().ok().stdout.trim().parse().unwrap();
        let recorded = lab.open("run");
        assert_eq!(recorded.one::<u32>("SELECT count(*) FROM ranges"), started);
        assert!(recorded.processes[1..].iter().all(|child| child["events"] == 1), "{:#?}", recorded.processes);
    }
}

#[test]
fn a_stopped_process_stays_stopped_when_released() {
    let lab = Lab::new().with("emit").unprivileged();
    let job = lab
        .start("exec forkline profile -o run sh -c 'sh -c \"echo \\$\\$; kill -STOP \\$\\$; exec ./emit a 1\"; true'");
    let pid = job.line();
    let is_in = |state| std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap().contains(state);
    wait_until("it stops", || is_in("(tracing stop)"));
    lab.sh(&format!("forkline release {pid}")).ok();
    wait_until("it is stopped as if never traced", || is_in("(stopped)"));
    lab.sh(&format!("kill -CONT {pid}")).ok();
    job.finish().ok();
    assert_eq!(lab.open("run").counts(), ["a|1|1"]);
}
