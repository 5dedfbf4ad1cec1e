//! A thread has one tracer. Others get their turn, and the events still arrive.

use crate::support::{Lab, as_each_user, is_root, may_unshare, needs, skip_unless};

pub const GDB: &str = "gdb -nx -batch -iex 'set debuginfod enabled off'";

#[test]
fn gdb_runs_a_program() {
    needs!(["gdb"]);
    as_each_user(Lab::new().with("brief_threads"), |lab| {
        let (run, recorded) = lab.profile(&format!("{GDB} -ex 'break main' -ex run -ex c --args ./brief_threads a 4"));
        assert!(run.stdout.contains("Breakpoint 1, ") && run.stdout.contains("exited normally"), "{run:?}");
        assert_eq!(recorded.counts(), ["a|5|2"]);
        assert!(run.stderr.contains("other-tracer"), "{run:?}");
    });
}

#[test]
fn strace_runs_a_program() {
    needs!(["strace"]);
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

#[test]
fn without_ptrace_inherited_variables_do_the_work() {
    needs!(["strace"]);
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
    assert!(outer.finding("handed-off").contains("its own recording"));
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
    needs!(["strace"]);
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
