//! A thread has one tracer. Others get their turn, and the events still arrive.

use crate::support::{Job, Lab, is_root, skip_unless, wait_until};
use crate::{as_each_user, finding, may_unshare};

const GDB: &str = "gdb -nx -batch -iex 'set debuginfod enabled off'";

#[test]
fn gdb_runs_a_program() {
    as_each_user(Lab::new().with("brief_threads"), |lab| {
        let (run, recorded) = lab.profile(&format!("{GDB} -ex 'break main' -ex run -ex c --args ./brief_threads a 4"));
        assert!(run.stdout.contains("Breakpoint 1, ") && run.stdout.contains("exited normally"), "{run:?}");
        assert_eq!(recorded.counts(), ["a|5|2"]);
        assert!(run.stderr.contains("other-tracer"), "{run:?}");
    });
}

#[test]
fn strace_runs_a_program() {
    as_each_user(Lab::new().with("brief_threads"), |lab| {
        for flags in ["", "-f"] {
            let (run, recorded) = lab.profile(&format!("strace {flags} -e trace=exit_group ./brief_threads a 4"));
            assert!(run.ok().stderr.contains("exit_group(0)"));
            assert_eq!(recorded.counts(), ["a|5|2"], "{flags}");
            let [.., parent, child] = &recorded.processes[..] else { panic!("{:#?}", recorded.processes) };
            assert_eq!((&child["parent_id"], &child["ppid"]), (&parent["id"], &parent["pid"]));
            let emitters = recorded.processes.iter().filter(|process| process["events"] != 0);
            assert_eq!(Vec::from_iter(emitters.map(|process| &process["argv"][0])), ["./brief_threads"; 2]);
        }
    });
}

#[test]
fn leak_sanitizer_still_finds_leaks() {
    let mut lab = Lab::new().unprivileged();
    for flags in ["-fsanitize=address", "-fsanitize=address -static-libasan", "-fsanitize=leak"] {
        lab = lab.with_build("leaks", &format!("gcc {flags}"), "leaks");
        let recorded = lab.undisturbed("./leaks 0");
        assert_eq!(recorded.counts(), ["work|3|1"], "{flags}");
        assert!(recorded.findings("other-tracer")[0].contains("LeakSanitizer"));
        let (run, _) = lab.profile("./leaks 9");
        assert!(!run.status.success() && run.stderr.contains("detected memory leaks"), "{flags}: {run:?}");
    }
}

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
        assert!(finding(&recorded, "released").contains("forkline release"));
        assert!(lab.sh("forkline explain run").stdout.contains("exit 7"));
    });
}

#[test]
fn gdb_attaches_to_a_released_child() {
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
    let lab = Lab::new();
    let job = lab.start("exec strace -o /dev/null sh -c 'echo $$; read go; true'");
    let refusal = lab.sh(&format!("forkline release {}", job.line()));
    assert!(!refusal.status.success() && refusal.stderr.contains("not forkline"), "{refusal:?}");
    job.finish().ok();
}

#[test]
fn without_ptrace_inherited_variables_do_the_work() {
    as_each_user(Lab::new().with("denies_ptrace").with("emit"), |lab| {
        for (wrapper, cause) in [("./denies_ptrace", "seccomp"), ("strace -f -e trace=none -o /dev/null", "strace")] {
            let script = "for each in $(seq 40); do ./emit a 1 ./emit b 50 & done; wait; env -i ./emit c 1; exit 3";
            let run = lab.sh(&format!("{wrapper} forkline profile -fo run sh -c '{script}'"));
            assert!(run.status.code() == Some(3) && run.stderr.contains("cannot trace"), "{run:?}");
            let recorded = lab.open("run");
            assert_eq!(recorded.counts(), ["a|40|40", "b|2000|40"]);
            assert!(recorded.findings("no-ptrace")[0].contains(cause));
            let emitters = recorded.processes.iter().filter(|process| process["events"] != 0);
            assert_eq!(Vec::from_iter(emitters.map(|process| &process["argv"][1])), ["b"; 40]);
            let pids = std::collections::HashSet::<_>::from_iter(recorded.processes.iter().map(|it| &it["pid"]));
            assert_eq!(pids.len(), recorded.processes.len(), "a process is listed twice");
        }
    });
}

#[test]
fn a_nested_forkline_takes_its_own_tree() {
    let lab = Lab::new().with("emit").unprivileged();
    let (run, outer) = lab.profile("./emit outer 1 forkline profile -o inner ./emit inner 2");
    assert_eq!(outer.counts(), ["outer|1|1"]);
    assert_eq!(lab.open("inner").counts(), ["inner|2|1"]);
    assert!(finding(&outer, "handed-off").contains("its own recording"));
    assert!(run.ok().stderr.contains("another forkline"));
}

#[test]
fn an_untraced_process_may_have_thousands_of_short_threads() {
    let lab = Lab::new().with("denies_ptrace").with("brief_threads").unprivileged();
    lab.sh("./denies_ptrace forkline profile -o run ./brief_threads work 3000").ok();
    assert_eq!(lab.open("run").counts(), ["work|3001|2"]);
}

#[test]
fn a_tracer_in_a_pid_namespace_is_given_the_process_that_it_means() {
    skip_unless!(may_unshare("-pf"), "no user namespaces");
    let one = "unshare -Urpf --mount-proc strace -e trace=none true";
    let (run, recorded) = Lab::new().unprivileged().profile(&format!("sh -c '{one} & {one}; wait'"));
    assert_eq!(run.ok().stderr.matches("exited with 0").count(), 2);
    assert!(recorded.findings("other-tracer").len() >= 2);
}

#[test]
fn untraced_processes_in_a_pid_namespace_are_not_left_running() {
    skip_unless!(is_root() && Lab::new().sh("unshare -pf true").status.success(), "it needs root's PID namespaces");
    let lab = Lab::new().with("denies_ptrace").with("brief_threads");
    lab.sh("./denies_ptrace forkline profile -o run unshare -pf ./brief_threads work 8").ok();
    let recorded = lab.open("run");
    assert_eq!((recorded.counts(), recorded.findings("still-running")), (vec!["work|9|2".to_owned()], vec![]));
}
