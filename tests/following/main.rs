//! Never losing a child: strange births, namespaces, sandboxes and other tracers, and what `explain` says of each.

#[path = "../support/mod.rs"]
mod support;

mod births;
mod explain;
mod handlers;
mod limits;
mod loaders;
mod namespaces;
mod privilege;
mod release;
mod seccomp;
mod tracers;

use support::{Lab, Recorded, is_root};

/// Runs the test as the current user and, if that is root, again as an ordinary one.
fn as_each_user(lab: Lab, test: impl Fn(&Lab)) {
    test(&lab);
    if is_root() {
        lab.sh("rm -f run.*").ok();
        test(&lab.unprivileged());
    }
}

/// Whether an ordinary user may make these namespaces here.
fn may_unshare(flags: &str) -> bool {
    Lab::new().unprivileged().sh(&format!("unshare -Ur {flags} true")).status.success()
}

/// The message of the only finding with this code.
#[track_caller]
fn finding<'a>(recorded: &'a Recorded, code: &str) -> &'a str {
    let [message] = recorded.findings(code)[..] else { panic!("not one {code} in {:#?}", recorded.processes) };
    message
}
