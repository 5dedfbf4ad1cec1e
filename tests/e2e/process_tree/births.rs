//! Launching, forks, execs and deaths, at their most awkward.

use crate::support::{Lab, as_each_user, may_unshare, skip_unless};

#[test]
fn a_failed_exec_is_reported_with_its_cause() {
    let lab = Lab::new();
    for (command, code, cause) in [("./absent", 127, "absent"), ("/dev/null", 126, "/dev/null")] {
        let run = lab.sh(&format!("forkline profile -o run {command}"));
        assert!(run.status.code() == Some(code) && run.stderr.contains(cause), "{run:?}");
    }
    assert!(!lab.path("run.forkline").exists());
}

#[test]
fn the_target_gets_no_filter_and_may_still_gain_privilege() {
    let recorded = Lab::new().unprivileged().undisturbed("grep -E 'Seccomp|NoNewPrivs' /proc/self/status");
    assert_eq!(recorded.processes.len(), 1);
}

#[test]
fn the_job_outlives_forkline() {
    let lab = Lab::new().with("emit");
    let mut job = lab.start("exec forkline profile -o run sh -c 'echo ready; read go; env -i ./emit a 1 && echo done'");
    assert_eq!(job.line(), "ready");
    job.signal(nix::sys::signal::Signal::SIGKILL);
    job.wait();
    job.send("\n");
    assert_eq!(job.line(), "done");
}

#[test]
fn children_of_a_parent_killed_in_mid_fork_are_recorded() {
    let (run, recorded) = Lab::new().with("killed_in_fork").unprivileged().profile("./killed_in_fork");
    let ran = run.ok().stdout.trim().to_owned();
    assert_eq!(recorded.counts(), [format!("child|{ran}|{ran}"), "root|1|1".to_owned()]);
    assert_eq!((recorded.findings("killed").len(), recorded.findings("still-running").len()), (40, 0));
}

#[test]
fn children_killed_at_birth_or_in_mid_exec_are_recorded() {
    let recorded = Lab::new().with("killed_at_birth").unprivileged().undisturbed("./killed_at_birth");
    assert_eq!((recorded.processes.len(), recorded.findings("killed").len()), (201, 200));
    for code in ["loader-failed", "unreadable-binary", "not-hooked"] {
        assert_eq!(recorded.findings(code), [""; 0]);
    }
}

#[test]
fn a_process_lives_on_after_its_leader() {
    let lab = Lab::new().with("leader_exits_first").with("emit").unprivileged();
    let (run, recorded) = lab.profile("./leader_exits_first");
    assert_eq!(run.status.code(), Some(7));
    assert_eq!(recorded.counts(), ["leader|1|1", "survivor|2|1"]);
    let (run, recorded) = lab.profile("./leader_exits_first ./emit next 3");
    run.ok();
    assert_eq!(recorded.counts(), ["leader|1|1", "next|3|1", "survivor|2|1"]);
    assert_eq!(recorded.processes.len(), 1);
}

#[test]
fn a_thread_may_exec_among_busy_threads() {
    let recorded = Lab::new().with("exec_among_busy_threads").undisturbed("./exec_among_busy_threads 30");
    assert!(recorded.counts().ends_with(&["exec|30|1", "main|30|1"].map(String::from)), "{:?}", recorded.counts());
    assert_eq!((recorded.processes.len(), recorded.lost(), recorded.findings("ring-corrupt").len()), (1, 0, 0));
}

#[test]
fn every_kind_of_clone_is_a_child_of_its_maker() {
    let lab = Lab::new().with("clone_flags").unprivileged();
    for kind in ["plain", "silent", "parent", "untraced", "vm"] {
        let recorded = lab.undisturbed(&format!("./clone_flags {kind}"));
        assert_eq!(recorded.counts(), ["child|2|1", "parent|2|1"], "{kind}");
        let [parent, child] = &recorded.processes[..] else { panic!("{kind}: {:#?}", recorded.processes) };
        assert_eq!(child["parent_id"], parent["id"], "{kind}");
        // A child in its parent's memory writes to its parent's ring.
        assert_eq!(child["events"], if kind == "vm" { 0 } else { 2 }, "{kind}");
    }
}

#[test]
fn a_process_that_is_not_dumpable_is_recorded() {
    as_each_user(Lab::new().with("not_dumpable").with("emit"), |lab| {
        let recorded = lab.undisturbed("./not_dumpable");
        assert_eq!(recorded.counts(), ["child|2|1", "exec|3|1", "parent|1|1"]);
        assert_eq!(Vec::from_iter(recorded.processes.iter().map(|it| &it["events"])), [1, 5]);
    });
}

#[test]
fn an_execute_only_program_is_explained_and_its_children_hooked() {
    let lab = Lab::new().with("spawns").with("emit");
    lab.sh("chmod 111 spawns").ok();
    let recorded = lab.unprivileged().undisturbed("./spawns ./emit child 2");
    assert_eq!(recorded.counts(), ["child|2|1"]);
    assert!(recorded.finding("unreadable-binary").starts_with("spawns "));
}

#[test]
fn holders_of_one_pid_are_kept_apart() {
    skip_unless!(may_unshare("-pf --mount-proc"), "no user namespaces");
    let lab = Lab::new().with("reused_pid").unprivileged();
    let inside = "unshare -Urpf --mount-proc";
    for command in [format!("{inside} forkline profile -fo run"), format!("forkline profile -fo run {inside}")] {
        lab.sh(&format!("{command} ./reused_pid")).ok();
        assert_eq!(lab.open("run").processes.iter().filter(|process| process["events"] == 1).count(), 20);
    }
}

/// Untraced it is about 1 in 100. On one CPU, a child that is resumed with its parent wins nearly always.
#[test]
fn a_parent_goes_on_before_its_child_runs() {
    skip_unless!(
        std::path::Path::new("/proc/self/schedstat").exists(),
        "the kernel does not say when a thread has run"
    );
    let one_cpu = "taskset -c $(taskset -cp $$ | grep -oE '[0-9]+$')";
    let run = Lab::new().with("parent_first").sh(&format!("{one_cpu} forkline profile -o run ./parent_first")).ok();
    assert!(run.stdout.trim().parse::<u32>().unwrap() < 50, "of 200: {run:?}");
}
