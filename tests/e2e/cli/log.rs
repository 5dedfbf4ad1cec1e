//! `FORKLINE_LOG`.

use crate::support::Lab;

/// What forkline says when it has no folder for the recording's backup, which it can do without.
fn messages_with(level: &str) -> String {
    Lab::new().sh(&format!("FORKLINE_LOG={level} TMPDIR=/missing forkline profile -o run true")).ok().stderr
}

#[test]
fn a_failure_that_is_survived_is_logged_only_on_request() {
    let line = "forkline: debug: cannot create the recording's backup: No such file or directory";
    assert!(messages_with("debug").contains(line));
    assert!(!messages_with("").contains("backup"));
}

#[test]
fn an_unknown_level_is_named_and_the_job_still_runs() {
    let messages = messages_with("loud");
    assert!(messages.contains("set it to debug") && messages.contains("recorded 1 process"), "{messages}");
}
