//! Where perf events are denied.

use super::{check_split, self_time};
use crate::support::{IS_X86, Lab, Stacks, needs};

const HINT: &str = "--sample=process-tree";

fn lab() -> Lab {
    Lab::new().with("denies_perf").with("splits_work").unprivileged()
}

#[test]
fn the_closing_lines_name_the_fallback_once_and_only_if_native_time_matters() {
    needs!(["python3"]);
    let lab = lab();
    let repeat = |work| {
        let setup = "import os, time, zlib; data = os.urandom(2 * 10**6).hex().encode()";
        format!("/usr/bin/python3 -c '{setup}\nwhile time.process_time() < 0.5:\n {work}'")
    };
    let [spins, compresses] = ["for i in range(10**5): i * i + i", "zlib.compress(data)"].map(repeat);
    let twice = "sh -c './splits_work 300; ./splits_work 300'";
    for (command, hints) in [(twice, 1), (&compresses, 1), (&spins, 0), ("sleep 0.1", 0)] {
        let stderr = lab.sh(&format!("./denies_perf forkline profile -fo run {command}")).ok().stderr;
        assert_eq!(stderr.matches(HINT).count(), hints, "{command}: {stderr}");
    }
}

#[test]
fn a_filter_that_kills_for_the_call_costs_only_the_samples() {
    let lab = lab();
    lab.sh("./denies_perf --kill forkline profile -o run ./splits_work 300").ok();
    assert!(self_time(&lab.report("cpu_sum"), "[not sampled]") > 200e6);
    assert!(lab.open("run").finding("native-unsampled").contains("seccomp"));
    assert!(lab.sh("./denies_perf --kill forkline doctor").stdout.contains(HINT));
}

#[test]
fn interrupts_leave_every_call_whole() {
    let lab = lab().with("busy_between_calls");
    for options in ["", "-t none"] {
        let profile = format!("./denies_perf forkline profile -fo run {HINT} --sampling-frequency 5000 {options}");
        assert_eq!(lab.sh(&format!("{profile} ./busy_between_calls 200")).ok().stdout.matches(" ok\n").count(), 13);
        assert!(lab.report("cpu_sum").iter().any(|row| row["Name"] == "main"), "{options}");
    }
}

#[test]
fn interrupts_give_two_functions_their_shares() {
    let lab = lab();
    let stderr = lab.sh(&format!("./denies_perf forkline profile -o run {HINT} ./splits_work 3000 thread")).ok().stderr;
    assert!(!stderr.contains(HINT), "{stderr}");
    check_split(&lab, "work;");
    // On aarch64 `/proc` does not show a stopped thread's link register.
    let stacks = if IS_X86 { Stacks::of(&lab) } else { Stacks::of(&lab).running() };
    // The hooks get a thread's ring on a stack of their own, from which no caller can be found.
    let truncated = stacks.with("[truncated]").filter(|stack| !stack.contains("[forkline]"));
    assert_eq!(truncated.total(), 0.0, "{truncated:#?}");
}
