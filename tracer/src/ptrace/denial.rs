//! Why the kernel refused to let us trace our own child.

use nix::errno::Errno;
use nix::unistd::Pid;

use crate::proc::{Dir, OWN, yama_scope};

/// Why the root cannot be traced. Each message gives the cause, and after a semicolon the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PtraceDenial {
    /// Another tracer follows forkline's children.
    #[error(
        "forkline is itself being traced by {name} (pid {pid}), which has taken its child; run forkline outside it"
    )]
    AlreadyTraced {
        /// That tracer's pid.
        pid: u64,
        /// That tracer's name.
        name: String,
    },
    /// `kernel.yama.ptrace_scope` is 2.
    #[error("Yama allows ptrace only to root; run `sudo sysctl kernel.yama.ptrace_scope=1`")]
    YamaAdminOnly,
    /// `kernel.yama.ptrace_scope` is 3.
    #[error(
        "Yama has turned ptrace off until the next boot; set kernel.yama.ptrace_scope=1 in /etc/sysctl.d and reboot"
    )]
    YamaDisabled,
    /// forkline runs under a seccomp filter.
    #[error("a seccomp profile forbids ptrace; in a container, add `--cap-add SYS_PTRACE` or use the default profile")]
    Seccomp,
    /// forkline's real and effective ids differ.
    #[error("forkline runs with another user's or group's privilege; remove its setuid or setgid bit")]
    OtherUser,
    /// None of the known causes applies.
    #[error("ptrace failed with {0}; look for an AppArmor or SELinux denial in the kernel log")]
    Other(Errno),
}

/// What the diagnosis is made from.
struct Facts {
    errno: Errno,
    tracer: Option<(u64, String)>,
    yama_scope: Option<u8>,
    privileged: bool,
    seccomp: bool,
    mixed_ids: bool,
}

impl PtraceDenial {
    pub(crate) fn diagnose(child: Pid, errno: Errno) -> Self {
        let tracer = Dir::of(child).status().ok().and_then(|status| status.number("TracerPid")).filter(|&pid| pid != 0);
        let name = |pid| std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default().trim().to_owned();
        Self::from(Facts {
            errno,
            tracer: tracer.map(|pid| (pid, name(pid))),
            yama_scope: yama_scope(),
            privileged: OWN.status.has_cap_sys_ptrace(),
            seccomp: OWN.status.has_seccomp(),
            mixed_ids: nix::unistd::getuid() != nix::unistd::geteuid()
                || nix::unistd::getgid() != nix::unistd::getegid(),
        })
    }
}

impl From<Facts> for PtraceDenial {
    fn from(facts: Facts) -> Self {
        match facts {
            Facts { tracer: Some((pid, name)), .. } => Self::AlreadyTraced { pid, name },
            Facts { yama_scope: Some(3), .. } => Self::YamaDisabled,
            Facts { yama_scope: Some(2), privileged: false, .. } => Self::YamaAdminOnly,
            Facts { mixed_ids: true, .. } => Self::OtherUser,
            Facts { seccomp: true, .. } => Self::Seccomp,
            Facts { errno, .. } => Self::Other(errno),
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
            PtraceDenial::from(Facts { errno, tracer, yama_scope, privileged, seccomp: true, mixed_ids: false })
        };
        assert_eq!(in_container(Some(1), false), PtraceDenial::Seccomp);
        assert_eq!(in_container(Some(2), false), PtraceDenial::YamaAdminOnly);
        assert_eq!(in_container(Some(2), true), PtraceDenial::Seccomp);
        assert_eq!(in_container(Some(3), true), PtraceDenial::YamaDisabled);
    }
}
