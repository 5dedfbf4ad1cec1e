//! Why the kernel refused to let us attach to a running process.

use nix::errno::Errno;
use nix::unistd::Pid;

use super::denial::PtraceDenial;
use crate::proc::{Dir, OWN, Status, yama_scope};

/// Why a running process cannot be traced. Each message gives the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AttachError {
    /// No process has the pid.
    #[error("there is no such process; `ps` and `pgrep` list those that there are")]
    Gone,
    /// The process has ended and has not been reaped.
    #[error("it has ended, and is only waiting for its parent to reap it")]
    Zombie,
    /// The process is this one.
    #[error("it is this forkline; name the job's process")]
    Ourselves,
    /// The process is a kernel thread.
    #[error("it is a thread of the kernel; name a program's process")]
    KernelThread,
    /// The forkline with this pid is its tracer.
    #[error("forkline (pid {0}) is tracing it already; if that is a `launch`, record with `forkline start`")]
    TracedByForkline(u64),
    /// Some other program is its tracer.
    #[error("{name} (pid {pid}) is tracing it, and a process has only one tracer; detach that one first")]
    Traced {
        /// That tracer's pid.
        pid: u64,
        /// That tracer's name.
        name: String,
    },
    /// The process has this uid, and its user or group is not ours.
    #[error("it runs as another user or group (uid {0}); run forkline as that user, or with sudo")]
    OtherUser(u64),
    /// The process has this uid, and we are root without `CAP_SYS_PTRACE`.
    #[error(
        "it runs as another user, and root here lacks CAP_SYS_PTRACE; run forkline as uid {0}, or give the container \
         `--cap-add SYS_PTRACE`"
    )]
    NoCapability(u64),
    /// The process is not dumpable, or has capabilities that we lack.
    #[error("it is not dumpable, as after a change of user or with capabilities of its own; run forkline with sudo")]
    NotDumpable,
    /// `kernel.yama.ptrace_scope` is 1.
    #[error(
        "Yama lets a user trace only its own children (kernel.yama.ptrace_scope is 1, Ubuntu's default); run forkline \
         with sudo, or run `sudo sysctl kernel.yama.ptrace_scope=0`, or start the job with `forkline launch`"
    )]
    YamaChildrenOnly,
    /// `kernel.yama.ptrace_scope` is 2.
    #[error("Yama allows ptrace only to root (kernel.yama.ptrace_scope is 2); run forkline with sudo")]
    YamaAdminOnly,
    /// A cause that would deny any use of ptrace.
    #[error(transparent)]
    Other(PtraceDenial),
}

/// What the diagnosis is made from.
struct Facts {
    errno: Errno,
    tracer: Option<(u64, String)>,
    /// The process's uid, if any of its ids is not ours.
    other_uid: Option<u64>,
    is_dumpable: bool,
    yama_scope: Option<u8>,
    is_root: bool,
    privileged: bool,
    seccomp: bool,
}

const PF_KTHREAD: u32 = 0x20_0000;

impl AttachError {
    pub(crate) fn diagnose(pid: Pid, errno: Errno) -> Self {
        let dir = Dir::of(pid);
        match (dir.status(), dir.process().and_then(|process| process.stat())) {
            _ if pid == nix::unistd::getpid() => Self::Ourselves,
            (Ok(_), Ok(stat)) if stat.flags & PF_KTHREAD != 0 => Self::KernelThread,
            (Ok(status), _) if status.state() == Some('Z') && status.number("Threads") == Some(1) => Self::Zombie,
            (Ok(status), _) if errno != Errno::ESRCH => Self::from(Facts::gather(&dir, &status, errno)),
            _ => Self::Gone,
        }
    }
}

impl Facts {
    fn gather(dir: &Dir, status: &Status, errno: Errno) -> Self {
        use std::os::unix::fs::MetadataExt;
        let name = |pid| String::from_utf8_lossy(&Dir::from_proc_id(pid).comm().unwrap_or_default()).into_owned();
        let has_our_ids = ["Uid", "Gid"].into_iter().all(|ids| status.field(ids) == OWN.status.field(ids));
        let owner = std::fs::metadata(dir.path("mem")).map(|file| file.uid().into()).ok();
        Self {
            errno,
            tracer: status.number("TracerPid").filter(|&pid| pid != 0).map(|pid| (pid, name(pid))),
            other_uid: status.number("Uid").filter(|_| !has_our_ids),
            is_dumpable: owner == status.number("Uid") && status.mask("CapPrm") & !OWN.status.mask("CapPrm") == 0,
            yama_scope: yama_scope(),
            is_root: nix::unistd::geteuid().is_root(),
            privileged: OWN.status.has_cap_sys_ptrace(),
            seccomp: OWN.status.has_seccomp(),
        }
    }
}

impl From<Facts> for AttachError {
    fn from(facts: Facts) -> Self {
        match facts {
            Facts { tracer: Some((pid, name)), .. } if name == "forkline" => Self::TracedByForkline(pid),
            Facts { tracer: Some((pid, name)), .. } => Self::Traced { pid, name },
            Facts { yama_scope: Some(3), .. } => Self::Other(PtraceDenial::YamaDisabled),
            Facts { other_uid: Some(uid), privileged: false, is_root: true, .. } => Self::NoCapability(uid),
            Facts { other_uid: Some(uid), privileged: false, .. } => Self::OtherUser(uid),
            Facts { is_dumpable: false, privileged: false, .. } => Self::NotDumpable,
            Facts { yama_scope: Some(2), privileged: false, .. } => Self::YamaAdminOnly,
            Facts { yama_scope: Some(1), privileged: false, .. } => Self::YamaChildrenOnly,
            Facts { seccomp: true, .. } => Self::Other(PtraceDenial::Seccomp),
            Facts { errno, .. } => Self::Other(PtraceDenial::Other(errno)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn yama_is_blamed_only_if_lifting_it_would_do() {
        let on_ubuntu = |other_uid, privileged| {
            let (errno, yama_scope) = (Errno::EPERM, Some(1));
            let (tracer, is_dumpable, is_root, seccomp) = (None, true, privileged, true);
            AttachError::from(Facts { errno, tracer, other_uid, is_dumpable, yama_scope, is_root, privileged, seccomp })
        };
        assert_eq!(on_ubuntu(None, false), AttachError::YamaChildrenOnly);
        assert_eq!(on_ubuntu(Some(33), false), AttachError::OtherUser(33));
        assert_eq!(on_ubuntu(Some(33), true), AttachError::Other(PtraceDenial::Seccomp));
    }
}
