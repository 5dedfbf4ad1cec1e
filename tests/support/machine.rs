//! What this machine and this user allow.

/// A field of a process's `/proc` status.
pub fn status_of(pid: &str, field: &str) -> String {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(":\t")).unwrap().to_owned()
}

/// At 0, or without Yama, anyone may attach to their own processes. At 1 and 2 only root may, and at 3 nobody.
pub(super) fn yama_scope() -> u32 {
    std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").map_or(0, |scope| scope.trim().parse().unwrap())
}

pub fn may_attach() -> bool {
    yama_scope() == 0 || (is_root() && yama_scope() < 3)
}

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}
