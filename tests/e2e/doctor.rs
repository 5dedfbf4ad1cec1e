//! `forkline doctor`.

use crate::support::{Lab, needs};
use serde_json::Value;

/// The exit code, and `name: fix` for each check that failed.
fn doctor(launcher: &str) -> (i32, Vec<String>) {
    let run = Lab::new()
        .with("deny_syscall")
        .with("denies_ring")
        .unprivileged()
        .sh(&format!("{launcher} forkline doctor --json"));
    let report: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:#?}"));
    let checks = report["checks"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(checks.iter().map(|check| &check["name"])),
        ["ptrace", "injection", "shared-memory", "clock", "native-stacks", "cuda-driver", "cupti"]
    );
    let describe = |check: &Value| format!("{}: {}", check["name"].as_str().unwrap(), check["fix"].as_str().unwrap());
    let failures: Vec<_> = checks.iter().filter(|check| check["ok"] == false).map(describe).collect();
    assert_eq!(report["ok"], failures.is_empty());
    (run.status.code().unwrap(), failures)
}

#[test]
fn a_healthy_machine_passes_on_either_clock() {
    assert_eq!(doctor(""), (0, vec![]));
    assert_eq!(doctor("FORKLINE_CLOCK=monotonic"), (0, vec![]));
}

#[test]
fn a_seccomp_profile_that_forbids_ptrace_gets_its_fix() {
    let (code, failures) = doctor(&format!("./deny_syscall {}", libc::SYS_ptrace));
    assert!(code == 1 && failures[0].starts_with("ptrace:") && failures[0].contains("SYS_PTRACE"), "{failures:?}");
    assert_eq!(failures[1..], ["injection: allow ptrace"]);
}

#[test]
fn another_tracer_is_named() {
    needs!(["strace"]);
    let report = Lab::new().sh("strace -fo /dev/null forkline doctor").stdout;
    assert!(
        report.starts_with("FAIL  ptrace") && report.contains("traced by strace") && report.contains("fix: "),
        "{report}"
    );
}

#[test]
fn a_ring_that_cannot_be_mapped_fails_shared_memory() {
    let (code, failures) = doctor("./denies_ring");
    assert!(code == 1 && failures[0].starts_with("shared-memory:") && failures[0].contains("mappings"), "{failures:?}");
}

/// As under gVisor.
#[test]
fn a_ring_needs_no_advice_to_the_kernel() {
    assert_eq!(doctor(&format!("./deny_syscall {}", libc::SYS_madvise)), (0, vec![]));
}

/// As under Valgrind.
#[test]
fn a_ring_is_mapped_by_its_path_where_mremap_fails() {
    assert_eq!(doctor(&format!("./deny_syscall {}", libc::SYS_mremap)), (0, vec![]));
}
