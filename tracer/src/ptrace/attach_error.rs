//! Why the kernel refused to let us attach to a running process.

use nix::errno::Errno;

use crate::Pid;
use crate::denial::{Denial, yama_scope};
use crate::proc::{Dir, OWN, Status};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("there is no such process; `ps` and `pgrep` list those that there are")]
    Gone,
    #[error("it has ended, and is only waiting for its parent to reap it")]
    Zombie,
    #[error("it is this forkline; name the job's process")]
    Ourselves,
    #[error("it is a thread of the kernel; name a program's process")]
    KernelThread,
    #[error("forkline (pid {0}) is tracing it already; if that is a `launch`, record with `forkline start`")]
    TracedByForkline(u64),
    #[error("{name} (pid {pid}) is tracing it, and a process has only one tracer; detach that one first")]
    Traced { pid: u64, name: String },
    #[error("it runs as another user or group (uid {0}); run forkline as that user, or with sudo")]
    OtherUser(u64),
    #[error(
        "it runs as another user, and root here lacks CAP_SYS_PTRACE; run forkline as uid {0}, or give the container `--cap-add SYS_PTRACE`"
    )]
    NoCapability(u64),
    #[error("it is not dumpable, as after a change of user or with capabilities of its own; run forkline with sudo")]
    NotDumpable,
    #[error(
        "Yama lets a user trace only its own children (kernel.yama.ptrace_scope is 1, Ubuntu's default); run forkline \
         with sudo, or run `sudo sysctl kernel.yama.ptrace_scope=0`, or start the job with `forkline launch`"
    )]
    YamaChildrenOnly,
    #[error("Yama allows ptrace only to root (kernel.yama.ptrace_scope is 2); run forkline with sudo")]
    YamaAdminOnly,
    #[error(transparent)]
    Other(Denial),
}

/// What is known when a refusal is to be explained.
struct Evidence {
    errno: Errno,
    tracer: Option<(u64, String)>,
    /// Its uid, if any of its ids is not ours.
    stranger: Option<u64>,
    is_dumpable: bool,
    yama_scope: Option<u8>,
    is_root: bool,
    privileged: bool,
    seccomp: bool,
}

const PF_KTHREAD: u32 = 0x20_0000;

impl Refusal {
    pub(crate) fn diagnose(pid: Pid, errno: Errno) -> Self {
        let dir = Dir::of(pid);
        match (dir.status(), dir.process().and_then(|process| process.stat())) {
            _ if pid == nix::unistd::getpid() => Self::Ourselves,
            (Ok(_), Ok(stat)) if stat.flags & PF_KTHREAD != 0 => Self::KernelThread,
            (Ok(status), _) if status.state() == Some('Z') && status.number("Threads") == Some(1) => Self::Zombie,
            (Ok(status), _) if errno != Errno::ESRCH => Self::from(Evidence::gather(&dir, &status, errno)),
            _ => Self::Gone,
        }
    }
}

impl Evidence {
    fn gather(dir: &Dir, status: &Status, errno: Errno) -> Self {
        use std::os::unix::fs::MetadataExt;
        let name = |pid| String::from_utf8_lossy(&Dir::shown_as(pid).comm().unwrap_or_default()).into_owned();
        let has_our_ids = ["Uid", "Gid"].into_iter().all(|ids| status.field(ids) == OWN.status.field(ids));
        let owner = std::fs::metadata(dir.path("mem")).map(|file| file.uid().into()).ok();
        Self {
            errno,
            tracer: status.number("TracerPid").filter(|&pid| pid != 0).map(|pid| (pid, name(pid))),
            stranger: status.number("Uid").filter(|_| !has_our_ids),
            is_dumpable: owner == status.number("Uid") && status.field("CapPrm") <= OWN.status.field("CapPrm"),
            yama_scope: yama_scope(),
            is_root: nix::unistd::geteuid().is_root(),
            privileged: OWN.status.may_trace_anything(),
            seccomp: OWN.status.number("Seccomp").is_some_and(|mode| mode != 0),
        }
    }
}

impl From<Evidence> for Refusal {
    fn from(evidence: Evidence) -> Self {
        match evidence {
            Evidence { tracer: Some((pid, name)), .. } if name == "forkline" => Self::TracedByForkline(pid),
            Evidence { tracer: Some((pid, name)), .. } => Self::Traced { pid, name },
            Evidence { yama_scope: Some(3), .. } => Self::Other(Denial::YamaDisabled),
            Evidence { stranger: Some(uid), privileged: false, is_root: true, .. } => Self::NoCapability(uid),
            Evidence { stranger: Some(uid), privileged: false, .. } => Self::OtherUser(uid),
            Evidence { is_dumpable: false, privileged: false, .. } => Self::NotDumpable,
            Evidence { yama_scope: Some(2), privileged: false, .. } => Self::YamaAdminOnly,
            Evidence { yama_scope: Some(1), privileged: false, .. } => Self::YamaChildrenOnly,
            Evidence { seccomp: true, .. } => Self::Other(Denial::Seccomp),
            Evidence { errno, .. } => Self::Other(Denial::Other(errno)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn yama_is_blamed_only_if_lifting_it_would_do() {
        let on_ubuntu = |stranger, privileged| {
            let (errno, yama_scope) = (Errno::EPERM, Some(1));
            let (tracer, is_dumpable, is_root, seccomp) = (None, true, privileged, true);
            Refusal::from(Evidence { errno, tracer, stranger, is_dumpable, yama_scope, is_root, privileged, seccomp })
        };
        assert_eq!(on_ubuntu(None, false), Refusal::YamaChildrenOnly);
        assert_eq!(on_ubuntu(Some(33), false), Refusal::OtherUser(33));
        assert_eq!(on_ubuntu(Some(33), true), Refusal::Other(Denial::Seccomp));
    }
}
