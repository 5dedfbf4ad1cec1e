//! What containers and locked-down machines take away.

use crate::process_tree::ranges::assert_counts;
use crate::support::{Lab, is_root, skip_unless};

const RECORD: &str = "forkline profile -fo run sh -c './each_birth fork; env -i ./each_birth vfork'";

/// Runs the rest of a command line as root, with mounts of its own.
fn unshare() -> &'static str {
    if is_root() { "unshare -m" } else { "unshare -rm" }
}

#[track_caller]
fn records_under(prefix: &str) {
    let lab = Lab::new().with("each_birth").with("as_in_container");
    skip_unless!(lab.sh(&format!("{prefix} true")).status.success(), format!("this machine refuses: {prefix}"));
    lab.sh("forkline profile -o run true").ok();
    let stderr = lab.sh(&format!("{prefix} {RECORD}")).ok().stderr;
    assert!(stderr.contains("20 events, none lost"), "{stderr}");
    let recorded = lab.open("run");
    assert_counts(&recorded, &["after|4|2", "before|4|2", "child|10|2", "outer|2|2"]);
}

fn after_mounting(mounts: &str) -> String {
    format!("{} sh -c '{mounts} && exec \"$@\"' -", unshare())
}

#[test]
fn with_no_capabilities_no_pidfd_getfd_and_no_dev_shm() {
    let powerless = "setpriv --bounding-set -all --inh-caps -all ./as_in_container";
    records_under(&format!("{} {powerless}", after_mounting("mount -t tmpfs none /dev")));
}

#[test]
fn as_pid_1_with_its_own_proc() {
    records_under(&format!("{} --pid --fork --mount-proc", unshare()));
}

#[test]
fn as_pid_1_with_the_hosts_proc() {
    records_under(&format!("{} --pid --fork", unshare()));
}

/// The working folder stays in reach under the new /tmp, but only by relative paths.
#[test]
fn with_a_read_only_home_and_a_noexec_tmp() {
    let mounts = "mkdir -p home && mount -t tmpfs -o ro none home && mount -t tmpfs -o noexec none /tmp";
    records_under(&format!("{} env -u TMPDIR HOME=home PATH=.:/usr/bin:/bin", after_mounting(mounts)));
}
