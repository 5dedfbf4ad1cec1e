//! What `/proc` says about a thread or a process.

mod descriptors;
mod dir;
pub(crate) mod failure;
mod maps;
pub(crate) mod pidfd;
mod schedstat;
mod status;
mod thread_files;

use std::time::Duration;

use nix::unistd::Pid;

pub use self::descriptors::{FileId, FileType, OpenFile};
pub use self::dir::{Dir, OWN, OwnProcess};
pub use self::maps::MapsLine;
pub use self::pidfd::open_pidfd;
pub use self::schedstat::Schedstat;
pub use self::status::Status;
pub use self::thread_files::ThreadFiles;

/// The CPU time of a whole process. Unlike the ticks in `stat`, this counts nanoseconds.
pub fn cpu_time(pid: Pid) -> Option<Duration> {
    nix::time::clock_getcpuclockid(pid).and_then(|clock| clock.now()).ok().map(Duration::from)
}

/// The inode that identifies a process's PID namespace.
pub fn pid_namespace(dir: &Dir) -> Option<u32> {
    let link = std::fs::read_link(dir.path("ns/pid")).ok()?;
    link.to_str()?.strip_prefix("pid:[")?.strip_suffix(']')?.parse().ok()
}

/// The value of `kernel.yama.ptrace_scope`, or `None` if the kernel has no Yama.
pub fn yama_scope() -> Option<u8> {
    std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok()?.trim().parse().ok()
}
