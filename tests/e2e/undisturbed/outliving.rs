//! A process that outlives forkline keeps the injection variables, and they must never lead it to another user's file.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;

use crate::support::{Job, Lab, is_root, skip_unless};

/// The job runs the command once it has been sent a line. Also returns the path in its variable.
fn start_daemon(lab: &Lab, command: &str) -> (Job, PathBuf) {
    let job =
        lab.start(&format!("exec forkline profile -o run sh -c 'echo $NVTX_INJECTION64_PATH; read line; {command}'"));
    let path = job.line().into();
    (job, path)
}

#[test]
fn only_root_can_put_a_file_where_roots_variable_leads() {
    skip_unless!(is_root(), "it needs root");
    let (job, path) = start_daemon(&Lab::new(), "true");
    assert!(!path.starts_with("/proc"), "{path:?}");
    for folder in path.ancestors().map(|folder| folder.symlink_metadata().unwrap()) {
        assert!(folder.uid() == 0 && folder.mode() & 0o022 == 0, "{path:?}");
    }
    job.finish().ok();
    assert!(!path.exists());
}

#[test]
fn a_killed_forklines_file_does_no_harm_and_the_next_one_removes_it() {
    skip_unless!(is_root(), "it needs root");
    let lab = Lab::new().with("emit");
    let (mut job, path) = start_daemon(&lab, "./emit a 5; echo $?");
    job.signal(Signal::SIGKILL);
    job.wait();
    let run = job.finish();
    assert_eq!((&*run.stdout, &*run.stderr), ("0\n", ""));
    lab.profile("true").0.ok();
    assert!(!Path::exists(&path));
}

/// Each forkline has a PID namespace of its own, so the second has the first one's pid and descriptors.
#[test]
fn a_payload_that_was_left_behind_writes_to_no_later_owner_of_its_pid() {
    let (lab, apart) = (Lab::new().with("emit"), "unshare --pid --fork --mount-proc");
    skip_unless!(lab.sh(&format!("{apart} true")).status.success(), "it needs root, and PID namespaces");
    let arena_path_in_copy = |name: &str| {
        lab.sh(&format!("{apart} forkline profile -fo run sh -c 'cp $NVTX_INJECTION64_PATH {name}'")).ok();
        lab.sh(&format!("grep -aoE '/proc/[0-9]+/fd/[0-9]+' {name}")).ok().stdout
    };
    assert_eq!(arena_path_in_copy("first.so"), arena_path_in_copy("second.so"));
    lab.sh(&format!("NVTX_INJECTION64_PATH=./first.so {apart} forkline profile -fo run --no-hook emit ./emit a 3"))
        .ok();
    assert_eq!(lab.open("run").counts(), [""; 0]);
}

#[test]
fn a_setuid_program_is_not_given_an_ordinary_users_variables() {
    skip_unless!(is_root(), "it needs root to make a setuid program");
    let lab = Lab::new();
    lab.sh("cp /usr/bin/env elevated && chmod u+s elevated").ok();
    let lab = lab.unprivileged();
    skip_unless!(lab.sh("./elevated id -u").stdout == "0\n", "the folder is mounted nosuid");
    let (run, _) = lab.profile("env KEPT=1 ./elevated");
    assert!(run.stdout.contains("KEPT=1\n") && !run.stdout.contains("INJECTION"), "{run:?}");
}
