//! A filter must never be tripped, and what it keeps from being recorded is counted.

use crate::support::{Lab, MUSL_GCC_WITH_KERNEL_HEADERS, as_each_user, may_unshare, needs, skip_unless};

#[test]
fn a_filter_installed_through_libc_costs_the_process_nothing() {
    let lab = Lab::new().with("filtered").unprivileged();
    for way in ["prctl", "syscall"] {
        assert_eq!(lab.undisturbed(&format!("./filtered {way} kill 1 5 0")).counts(), ["after|5|1", "before|1|1"]);
        assert_eq!(lab.undisturbed(&format!("./filtered {way} kill 0 5 0")).counts(), ["after|5|1"]);
    }
}

#[test]
fn a_child_that_its_filter_denies_a_ring_counts_its_events() {
    let lab = Lab::new().with("filtered").unprivileged();
    for filter in ["prctl kill", "syscall kill", "instruction errno", "instruction kill"] {
        let recorded = lab.undisturbed(&format!("./filtered {filter} 1 1 7"));
        assert_eq!(recorded.processes[1]["lost"], 7, "{filter}");
        assert!(recorded.finding("events-dropped").contains("seccomp"));
    }
}

#[test]
fn a_filter_installed_by_a_raw_instruction_costs_the_process_nothing() {
    let lab = Lab::new().with("filtered").unprivileged();
    for verdict in ["errno", "kill"] {
        assert_eq!(lab.undisturbed(&format!("./filtered instruction {verdict} 0 5 0")).counts(), ["after|5|1"]);
    }
}

#[test]
fn a_raw_filter_that_allows_only_the_programs_own_calls_is_never_tripped() {
    let lab = Lab::new().with("sandboxed").unprivileged();
    for when in ["at-once", "in-child", "in-raw-child", "before-fork", "in-thread"] {
        lab.undisturbed(&format!("./sandboxed {when}"));
    }
}

#[test]
fn an_inherited_filter_that_allows_only_what_the_loader_needs_costs_nothing() {
    needs!(["musl-tools"]);
    for compiler in ["gcc", MUSL_GCC_WITH_KERNEL_HEADERS] {
        let lab = Lab::new().with("sandboxed").with_build("forks_in_handler", compiler, "forks").unprivileged();
        assert_eq!(lab.undisturbed("./sandboxed before-exec ./forks fork").counts(), ["child|40|40", "parent|1|1"]);
    }
}

#[test]
fn waiting_for_room_trips_no_filter() {
    let lab = Lab::new().with("filtered").unprivileged();
    for way in ["prctl", "instruction"] {
        let (run, recorded) = lab.profile(&format!("--buffer-size 64K ./filtered {way} kill 1 30000 0"));
        run.ok();
        assert_eq!(recorded.counts(), ["after|30000|1", "before|1|1"], "{way}");
    }
}

#[test]
fn strict_mode_has_its_events_counted() {
    let lab = Lab::new().with("strict_mode").unprivileged();
    skip_unless!(lab.sh("./strict_mode 0 0").status.success(), "a filter is in force, which rules strict mode out");
    let recorded = lab.undisturbed("./strict_mode 2 5");
    assert_eq!((recorded.counts(), recorded.lost()), (vec!["before|2|1".to_owned()], 5));
}

#[test]
fn a_filter_is_no_bar_to_the_next_program() {
    let lab = Lab::new().with("denies_ptrace").with("brief_threads").unprivileged();
    assert_eq!(lab.undisturbed("./denies_ptrace env -i ./brief_threads work 4").counts(), ["work|5|2"]);
    let findings = lab.undisturbed("./denies_ptrace env -i /usr/bin/env /bin/true").findings("variable-changed").len();
    assert_eq!(findings, 1, "the second env has no variable to clear");
}

#[test]
fn landlock_hides_the_payloads_path_and_it_arrives_anyway() {
    let lab = Lab::new().with("landlocked").with("emit");
    skip_unless!(lab.sh("./landlocked true").status.success(), "no Landlock");
    as_each_user(lab, |lab| assert_eq!(lab.undisturbed("./landlocked ./emit a 2").counts(), ["a|2|1"]));
    let lab = Lab::new().with("landlocked").with("deny_syscall").with("emit").unprivileged();
    let job = "forkline profile -o run ./landlocked ./emit b 1";
    lab.sh(&format!("./deny_syscall {} {job}", libc::SYS_reboot)).ok();
    assert_eq!(lab.open("run").counts(), ["b|1|1"], "where forkline may gain no privilege either");
}

#[test]
fn a_filtered_program_that_cannot_reach_the_payload_runs_quietly_without_it() {
    let lab = Lab::new().with("landlocked").with("denies_ptrace").with("emit").unprivileged();
    skip_unless!(lab.sh("./landlocked true").status.success() && may_unshare(""), "no Landlock or user namespaces");
    for sandbox in ["./landlocked", "unshare -Ur"] {
        let recorded = lab.undisturbed(&format!("./denies_ptrace {sandbox} ./emit a 2"));
        assert!(recorded.finding("loader-failed").starts_with("emit "), "{sandbox}");
    }
}
