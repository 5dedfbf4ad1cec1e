//! Why the kernel refused to let us trace our own child.

use nix::errno::Errno;

use crate::Pid;
use crate::proc::{Dir, OWN};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    #[error(
        "forkline is itself being traced by {name} (pid {pid}), which has taken its child; run forkline outside it"
    )]
    AlreadyTraced { pid: u64, name: String },
    #[error("Yama allows ptrace only to root; run `sudo sysctl kernel.yama.ptrace_scope=1`")]
    YamaAdminOnly,
    #[error(
        "Yama has turned ptrace off until the next boot; set kernel.yama.ptrace_scope=1 in /etc/sysctl.d and reboot"
    )]
    YamaDisabled,
    #[error("a seccomp profile forbids ptrace; in a container, add `--cap-add SYS_PTRACE` or use the default profile")]
    Seccomp,
    #[error("forkline runs with another user's or group's privilege; remove its setuid or setgid bit")]
    OtherUser,
    #[error("ptrace failed with {0}; look for an AppArmor or SELinux denial in the kernel log")]
    Other(Errno),
}

/// What is known when a refusal is to be explained.
struct Evidence {
    errno: Errno,
    tracer: Option<(u64, String)>,
    yama_scope: Option<u8>,
    privileged: bool,
    seccomp: bool,
    mixed_ids: bool,
}

pub fn yama_scope() -> Option<u8> {
    std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok()?.trim().parse().ok()
}

impl Denial {
    pub(crate) fn diagnose(child: Pid, errno: Errno) -> Self {
        let tracer = Dir::of(child).status().ok().and_then(|status| status.number("TracerPid")).filter(|&pid| pid != 0);
        let name = |pid| std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default().trim().to_owned();
        Self::from(Evidence {
            errno,
            tracer: tracer.map(|pid| (pid, name(pid))),
            yama_scope: yama_scope(),
            privileged: OWN.status.may_trace_anything(),
            seccomp: OWN.status.number("Seccomp").is_some_and(|mode| mode != 0),
            mixed_ids: nix::unistd::getuid() != nix::unistd::geteuid()
                || nix::unistd::getgid() != nix::unistd::getegid(),
        })
    }
}

impl From<Evidence> for Denial {
    fn from(evidence: Evidence) -> Self {
        match evidence {
            Evidence { tracer: Some((pid, name)), .. } => Self::AlreadyTraced { pid, name },
            Evidence { yama_scope: Some(3), .. } => Self::YamaDisabled,
            Evidence { yama_scope: Some(2), privileged: false, .. } => Self::YamaAdminOnly,
            Evidence { mixed_ids: true, .. } => Self::OtherUser,
            Evidence { seccomp: true, .. } => Self::Seccomp,
            Evidence { errno, .. } => Self::Other(errno),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn yama_is_blamed_only_at_a_level_that_binds_a_parent() {
        let in_container = |yama_scope, privileged| {
            let (errno, tracer) = (Errno::EPERM, None);
            Denial::from(Evidence { errno, tracer, yama_scope, privileged, seccomp: true, mixed_ids: false })
        };
        assert_eq!(in_container(Some(1), false), Denial::Seccomp);
        assert_eq!(in_container(Some(2), false), Denial::YamaAdminOnly);
        assert_eq!(in_container(Some(2), true), Denial::Seccomp);
        assert_eq!(in_container(Some(3), true), Denial::YamaDisabled);
    }
}
