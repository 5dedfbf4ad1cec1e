//! The directory of one thread or process.

use std::ffi::CString;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::Mode;
use nix::unistd::Pid;
use procfs::FromRead;

use super::failure::OrLog;
use super::pidfd::open_pidfd;
use super::schedstat::Schedstat;
use super::status::Status;
use crate::arch::{CLONE_FLAGS_ARGUMENT, Syscall};

const CAP_SETUID: u32 = 7;

/// This process, as `/proc` has it.
pub struct OwnProcess {
    /// Its `status` file, as it was when first needed.
    pub status: Status,
    /// Its directory, by a name that other processes can use.
    pub path: PathBuf,
    /// How many PID namespaces lie between the one that `/proc` shows and ours. Not 0 after `unshare --pid` alone.
    pub(super) depth: usize,
}

/// This process.
pub static OWN: LazyLock<OwnProcess> = LazyLock::new(|| {
    let status = Dir("/proc/self".into()).status().unwrap_or_default();
    let path = PathBuf::from("/proc").join(fs::read_link("/proc/self").unwrap_or_default());
    OwnProcess { depth: status.pids().count().saturating_sub(1), status, path }
});

/// The directory of one thread or process.
#[derive(Clone, Debug)]
pub struct Dir(PathBuf);

impl Dir {
    /// The directory for an id in our PID namespace.
    pub fn of(pid: Pid) -> Self {
        let proc_id = if OWN.depth == 0 { Some(pid.as_raw() as u64) } else { to_proc_id(pid) };
        Self::from_proc_id(proc_id.unwrap_or(0))
    }

    /// The directory for an id in the PID namespace that `/proc` shows.
    pub fn from_proc_id(pid: u64) -> Self {
        Self(format!("/proc/{pid}").into())
    }

    pub(crate) fn own_thread() -> Self {
        Self("/proc/thread-self".into())
    }

    /// The directory's name, for the log.
    pub(crate) fn id(&self) -> impl Display {
        self.0.file_name().unwrap_or_default().display()
    }

    /// The path of an entry.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// The kernel creates each entry at its first lookup, which is most of the cost of reading it. This looks up, while
    /// the process still runs, the entries that will be read while it is stopped at its exec and its exit.
    pub(crate) fn prefetch_entries(&self) {
        for name in ["status", "exe", "cwd", "schedstat", "fd/0", "fd/1", "fd/2", "root", "ns/user", "cmdline"] {
            fs::symlink_metadata(self.path(name)).or_log(self.id(), "look up an entry in /proc");
        }
    }

    /// The contents of a file.
    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        // `fs::read` would also ask for the size and for the end. These files give all that fits at the first read.
        let (mut file, mut bytes) = (File::open(self.path(name))?, vec![0; 4096]);
        let len = file.read(&mut bytes)?;
        if len < bytes.len() {
            bytes.truncate(len);
        } else {
            file.read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    }

    /// Reads the `status` file.
    pub fn status(&self) -> io::Result<Status> {
        self.read("status").map(Status::from_bytes)
    }

    /// Reads the `status` file. After a failure, which is logged, the result has no fields.
    pub(crate) fn status_or_empty(&self) -> Status {
        self.status().or_log(self.id(), "read its status").unwrap_or_default()
    }

    /// The resident set's size, or `None` once the process has given up its memory.
    pub fn rss_bytes(&self) -> Option<u64> {
        let pages = procfs::process::StatM::from_read(&self.read("statm").ok()?[..]).ok()?.resident;
        (pages > 0).then(|| pages * procfs::page_size())
    }

    /// What the scheduler has counted for the thread, or `None` if it is gone or the kernel does not count.
    pub fn schedstat(&self) -> Option<Schedstat> {
        Schedstat::parse(&self.read("schedstat").ok()?)
    }

    /// When the thread last ran, on the scheduler's clock of the CPU that it ran on.
    pub(crate) fn last_scheduled(&self) -> Option<Duration> {
        let text = String::from_utf8_lossy(&self.read("sched").ok()?).into_owned();
        let milliseconds =
            text.lines().skip(2).find_map(|line| line.strip_prefix("se.exec_start"))?.rsplit(' ').next()?;
        Duration::try_from_secs_f64(milliseconds.parse::<f64>().ok()? / 1000.0).ok().filter(|time| !time.is_zero())
    }

    /// The system call that the thread is blocked in.
    pub(crate) fn blocked_syscall(&self) -> Option<Syscall> {
        let text = String::from_utf8(self.read("syscall").ok()?).ok()?;
        let mut words = text.split(' ');
        let number = words.next()?.parse().ok()?;
        Some(Syscall::new(
            number,
            &Vec::from_iter(words.map_while(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok())),
        ))
    }

    /// The `O_` flags of one of the process's descriptors.
    pub(crate) fn descriptor_flags(&self, fd: u32) -> Option<i32> {
        let info = io::read_to_string(self.open(&format!("fdinfo/{fd}"), libc::O_RDONLY).ok()?).ok()?;
        i32::from_str_radix(Status(info).field("flags")?, 8).ok()
    }

    /// Reads the process's memory without stopping it.
    pub(crate) fn read_memory<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.open("mem", libc::O_RDONLY).ok()?.read_exact_at(&mut bytes, address).ok().map(|()| bytes)
    }

    /// The thread's name.
    pub fn comm(&self) -> io::Result<Vec<u8>> {
        let mut name = self.read("comm")?;
        name.pop();
        Ok(name)
    }

    /// The same directory for the `procfs` crate, which parses the other files.
    pub fn process(&self) -> procfs::ProcResult<procfs::process::Process> {
        procfs::process::Process::new_with_root(self.0.clone())
    }

    /// When the process started, which tells it from a later one with the same pid.
    pub fn start_time(&self) -> Option<u64> {
        self.process().and_then(|process| process.stat()).ok().map(|stat| stat.starttime)
    }

    /// The ids of the process's threads, in our PID namespace.
    pub fn threads(&self) -> Vec<Pid> {
        let proc_ids = fs::read_dir(self.path("task")).into_iter().flatten().flatten();
        let proc_ids = proc_ids.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let in_our_namespace = |tid: u64| {
            if OWN.depth == 0 { Some(Pid::from_raw(tid as i32)) } else { Self::from_proc_id(tid).status().ok()?.pid() }
        };
        proc_ids.filter_map(in_our_namespace).collect()
    }

    /// The children of all of the process's threads.
    pub fn children(&self) -> Vec<Pid> {
        self.children_of_threads(usize::MAX)
    }

    /// The children of the main thread alone.
    pub fn main_thread_children(&self) -> Vec<Pid> {
        self.children_of_threads(1)
    }

    fn children_of_threads(&self, count: usize) -> Vec<Pid> {
        let tasks = self.process().and_then(|process| process.tasks()).into_iter().flatten().flatten().take(count);
        let proc_ids = tasks.filter_map(|task| task.children().ok()).flatten();
        proc_ids.filter_map(|pid| Self::from_proc_id(pid.into()).status().ok()?.pid()).collect()
    }

    /// Where a link such as `cwd` leads, or an empty path.
    pub fn link(&self, name: &str) -> PathBuf {
        let by_descriptor = |file: File| fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()));
        let target = fs::read_link(self.path(name)).or_else(|_| by_descriptor(self.open(name, libc::O_PATH)?));
        target.or_log(self.id(), "read a link in /proc").unwrap_or_default()
    }

    /// Opens an entry with these `O_` flags, as the process's user if that is the only way.
    pub fn open(&self, name: &str, flags: i32) -> io::Result<File> {
        let path = CString::new(self.path(name).into_os_string().into_vec())?;
        match nix::fcntl::open(&*path, OFlag::from_bits_retain(flags) | OFlag::O_CLOEXEC, Mode::empty()) {
            Ok(fd) => Ok(fd.into()),
            Err(Errno::EACCES) if OWN.status.has_bit("CapEff", CAP_SETUID) => {
                open_as_owner(&path, flags, &self.status()?)
            }
            Err(errno) => Err(errno.into()),
        }
    }
}

/// Root in a container lacks `CAP_SYS_PTRACE`, and so may look into its own descendant's directory only as the user
/// that the descendant has become. A change of user would close our own directory to the rest of the tree, so a
/// short-lived child that shares our descriptors changes user and opens the file.
fn open_as_owner(path: &CString, flags: i32, owner: &Status) -> io::Result<File> {
    let (uid, gid) = owner.number("Uid").zip(owner.number("Gid")).ok_or(Errno::EACCES)?;
    // A placeholder, whose descriptor the child replaces.
    let file = File::open("/")?;
    let mut status = 0;
    let clone = Syscall::new(libc::SYS_clone, &[]).with(CLONE_FLAGS_ARGUMENT, libc::CLONE_FILES as u64);
    let [first, second, third, fourth, fifth, _] = clone.arguments;
    // SAFETY: the child has its own copy of memory, and makes only system calls before it exits.
    unsafe {
        let child = Errno::result(libc::syscall(clone.number, first, second, third, fourth, fifth))?;
        if child == 0 {
            libc::setfsgid(gid as u32);
            libc::setfsuid(uid as u32);
            let fd = libc::open(path.as_ptr(), flags | libc::O_CLOEXEC);
            let failed = libc::dup3(fd, file.as_raw_fd(), libc::O_CLOEXEC) < 0;
            libc::close(fd);
            libc::_exit(failed.into());
        }
        while libc::waitpid(child as i32, &mut status, libc::__WALL) < 0 && Errno::last() == Errno::EINTR {}
    }
    if status == 0 { Ok(file) } else { Err(Errno::EACCES.into()) }
}

/// A pidfd's `fdinfo` gives the id as `/proc` shows it. Only Linux 6.9 and later have a pidfd for a thread.
fn to_proc_id(pid: Pid) -> Option<u64> {
    const PIDFD_THREAD: i32 = libc::O_EXCL;
    let pidfd = open_pidfd(pid, 0).or_else(|| open_pidfd(pid, PIDFD_THREAD))?;
    Status(fs::read_to_string(format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd())).ok()?).number("Pid")
}
