//! Every process has a ring, so it must suit those that lock their memory, forbid the clock or share their storage.

use crate::support::{Lab, needs, skip_unless};

#[test]
fn locking_all_memory_succeeds_and_fails_as_it_does_untraced() {
    let lab = Lab::new().with("locks_memory").unprivileged();
    let limited = "prlimit --memlock=8388608 ./locks_memory";
    skip_unless!(
        lab.sh(&format!("{limited} 1 mlockall 0")).stdout == "0 0 1 1\n",
        "the hard `ulimit -l` is below 8 MB"
    );
    for arguments in ["1 mlockall 1", "1 syscall 1", "4 mlockall 1", "9 mlockall 1", "1 mlockall 0", "4 mlockall 0"] {
        let mut expected = vec!["after|1|1", "before|1|1", "child|1|1"];
        expected.retain(|row| arguments.ends_with('1') || !row.starts_with("before"));
        assert_eq!(lab.undisturbed(&format!("{limited} {arguments}")).counts(), expected, "{arguments}");
    }
}

#[test]
fn a_ban_on_the_counter_binds_new_threads_and_children() {
    let lab = Lab::new().with("forbids_counter");
    let recorded = lab.undisturbed("./forbids_counter prctl");
    assert_eq!((recorded.counts(), recorded.lost()), (vec!["before|1|1".to_owned()], 3));
}

#[test]
fn a_ban_by_a_raw_instruction_costs_nothing() {
    let clocks = std::fs::read_to_string("/sys/devices/system/clocksource/clocksource0/available_clocksource");
    skip_unless!(clocks.is_ok_and(|names| names.contains("tsc ")), "the kernel does not trust the CPU's counter");
    assert_eq!(
        Lab::new().with("forbids_counter").undisturbed("./forbids_counter raw").counts(),
        ["after|3|2", "before|1|1"]
    );
}

#[test]
fn a_vfork_childs_call_leaves_its_parent_its_thread_id() {
    let lab = Lab::new().with("shares_memory");
    let sleeps_on_main_thread = "SELECT count(*) FROM OSRT_API JOIN StringIds ON id = nameId
                                 WHERE value = 'usleep' AND globalTid & 0xffffff = globalTid >> 24 & 0xffffff";
    for kind in ["vfork", "raw-vfork"] {
        assert_eq!(lab.undisturbed(&format!("./shares_memory {kind}")).one::<u32>(sleeps_on_main_thread), 10, "{kind}");
    }
}

#[test]
fn a_child_that_shares_its_parents_storage_may_emit_beside_it() {
    let recorded = Lab::new().with("shares_memory").undisturbed("./shares_memory beside");
    assert_eq!(recorded.counts(), ["child|100000|1", "parent|100001|1"]);
    assert_eq!(recorded.findings("ring-corrupt"), [""; 0]);
}

#[test]
fn a_child_on_a_small_stack_gets_its_ring() {
    let lab = Lab::new().with_build("shares_memory", "gcc -Wl,-z,now", "shares_memory");
    assert_eq!(lab.undisturbed("./shares_memory small").one::<u32>("SELECT count(*) FROM ranges"), 4);
}

#[test]
fn a_tree_runs_and_is_recorded_under_gvisor() {
    needs!(["runsc"]);
    let (lab, sandbox) = (Lab::new().with("emit").with("forks_in_handler"), "runsc --network=none --ignore-cgroups do");
    skip_unless!(lab.sh(&format!("{sandbox} true")).status.success(), "gVisor does not run here");
    let job = "./emit a 2 env -i ./emit b 3; ./forks_in_handler syscall";
    // Its files are gone with the sandbox.
    let script = format!("./forkline profile -o inner sh -c \"{job}\" && cat inner.forkline");
    lab.sh(&format!("{sandbox} sh -c '{script}' | cat >run.forkline")).ok();
    assert_eq!(lab.open("run").counts(), ["a|2|1", "b|3|1", "child|40|40", "parent|1|1"]);
    let attach = "sleep 1 & ./forkline attach -o inner -d 1ms $!; wait $!";
    assert_eq!(lab.sh(&format!("{sandbox} sh -c '{attach}; echo $?' | cat")).stdout, "0\n");
}
