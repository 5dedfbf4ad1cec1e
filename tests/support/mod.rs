//! What the end-to-end tests share. They see forkline as a user does: its command line, its output and its exports.

// Each test binary uses a different part.
#![allow(dead_code, unused_imports, unused_macros)]

mod job;
mod lab;
mod recorded;

pub use job::{Finished, Job, wait_until};
pub use lab::Lab;
pub use recorded::Recorded;

/// Ends a test that cannot run here. The reason goes past the harness's capture, so that it is always seen.
macro_rules! skip_unless {
    ($condition:expr, $reason:expr) => {
        if !$condition {
            let test = std::thread::current().name().unwrap_or("a test").to_owned();
            let _ =
                std::io::Write::write_all(&mut std::io::stderr(), format!("skipped {test}: {}\n", $reason).as_bytes());
            return;
        }
    };
}
pub(crate) use skip_unless;

/// A line of its `/proc` status.
pub fn status_of(pid: &str, field: &str) -> String {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(":\t")).unwrap().to_owned()
}

/// Yama lets an ordinary user trace only its own descendants.
pub fn may_attach() -> bool {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    scope.is_err() || scope.is_ok_and(|scope| scope.trim() == "0")
}

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}
