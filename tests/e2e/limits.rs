//! The claims of docs/limits.md that no feature's own tests cover.

use std::collections::BTreeSet;

use crate::support::{Lab, is_root, may_unshare, needs, skip_unless, status_of};

#[test]
fn a_structured_payload_is_cut_past_its_limits() {
    let lab = Lab::new().with("passes_limit");
    for (bytes, fields, is_cut) in [(512, 1, false), (513, 1, true), (400, 4, false), (400, 6, true)] {
        let recorded = lab.undisturbed(&format!("./passes_limit payload {bytes} {fields}"));
        assert_eq!(recorded.findings("events-cut").len(), usize::from(is_cut), "{fields} of {bytes} bytes");
    }
}

#[test]
fn a_ring_takes_a_small_share_of_a_limited_address_space() {
    let (run, _) = Lab::new().profile("prlimit --as=268435456 cat /proc/self/maps");
    let shared = run.stdout.lines().filter(|line| line.contains(" rw-s ") && line.contains("forkline"));
    let sizes = shared.map(|line| {
        let [start, end] = [0, 1].map(|at| u64::from_str_radix(line.split(['-', ' ']).nth(at).unwrap(), 16).unwrap());
        end - start
    });
    assert_eq!(sizes.max(), Some(1 << 20), "{run:?}");
}

#[test]
fn processes_that_find_no_ring_have_their_events_counted() {
    let lab = Lab::new().with("crowds");
    lab.sh("prlimit --fsize=2000000 forkline profile -o run ./crowds live 200").ok();
    let recorded = lab.open("run");
    let ranges = recorded.one::<u32>("SELECT count(*) FROM ranges");
    assert!(ranges < 200 && u64::from(ranges) + recorded.lost() >= 200, "{ranges} and {} lost", recorded.lost());
    assert!(!recorded.findings("events-dropped").is_empty());
}

#[test]
fn the_target_has_two_more_variables_a_tracer_for_its_parent_and_one_sibling() {
    let lab = Lab::new();
    let names =
        |output: &str| BTreeSet::from_iter(output.lines().filter_map(|it| Some(it.split_once('=')?.0.to_owned())));
    let (bare, traced) = (names(&lab.sh("exec env").stdout), names(&lab.profile("env").0.stdout));
    assert_eq!(Vec::from_iter(traced.symmetric_difference(&bare)), ["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"]);

    let job = lab.start("exec forkline profile -fo run sh -c 'echo $$; read line'");
    let (pid, forkline) = (job.line(), job.pid().to_string());
    assert_eq!(status_of(&pid, "PPid"), forkline);
    assert_eq!(status_of(&status_of(&pid, "TracerPid"), "Tgid"), forkline);
    assert_eq!(lab.sh(&format!("ps -o pid= --ppid {forkline}")).stdout.lines().count(), 2);
}

#[test]
fn a_raw_mlockall_counts_the_ring_and_a_small_ring_makes_room() {
    let (lab, job) =
        (Lab::new().with("passes_limit").unprivileged(), "prlimit --memlock=8388608 ./passes_limit mlockall");
    skip_unless!(lab.sh(job).stdout == "0", "the hard `ulimit -l` is below 8 MB");
    assert_eq!(lab.profile(job).0.stdout, "-12");
    lab.undisturbed_with("--buffer-size 64K", job);
}

#[test]
fn a_musl_program_is_not_hooked_without_a_tracer() {
    needs!(["musl-tools"]);
    let lab = Lab::new().with("denies_ptrace").with("emit").with_build("emit", "musl-gcc", "on_musl");
    lab.sh("./denies_ptrace forkline profile -o run ./emit glibc 1 ./on_musl musl 1").ok();
    assert_eq!(lab.open("run").counts(), ["glibc|1|1"]);
}

#[test]
fn a_static_programs_failed_exec_leaves_no_trace() {
    needs!(["busybox-static"]);
    let lab = Lab::new();
    for (launcher, findings) in [("env", 1), ("busybox env", 0)] {
        assert_eq!(lab.undisturbed(&format!("{launcher} ./missing")).findings("exec-failed").len(), findings);
    }
}

#[test]
fn a_users_hooks_are_in_their_runtime_folder_or_else_in_memory() {
    skip_unless!(is_root() && may_unshare("-m"), "it needs root and namespaces");
    let lab = Lab::new();
    for (owner, start) in [(1, "/proc/"), (65534, "/run/user/65534/forkline-hooks/")] {
        let setup = format!("mount -t tmpfs -o mode=755 none /run && install -d -o {owner} -m 700 /run/user/{owner}");
        let job = "setpriv --reuid 65534 --regid 65534 --clear-groups forkline profile -fo run printenv NVTX_INJECTION64_PATH";
        let path = lab.sh(&format!("unshare -m sh -c '{setup} && {job}'")).ok().stdout;
        assert!(path.starts_with(start), "{path}");
    }
}
