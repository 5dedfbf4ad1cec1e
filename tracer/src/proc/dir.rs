//! What `/proc` says about a thread or a process.

mod status;

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::Mode;
use procfs::FromRead;

pub use self::status::Status;
use crate::trampoline::Call;
use crate::{Examination, Exec, Pid};

const CAP_SETUID: u32 = 7;

/// This process, as `/proc` has it.
pub struct Own {
    pub status: Status,
    /// Its directory, by a name that other processes can use.
    pub path: PathBuf,
    /// How many PID namespaces lie between the one that `/proc` shows and ours. Not 0 after `unshare --pid` alone.
    depth: usize,
}

pub static OWN: LazyLock<Own> = LazyLock::new(|| {
    let status = Dir("/proc/self".into()).status().unwrap_or_default();
    let path = PathBuf::from("/proc").join(fs::read_link("/proc/self").unwrap_or_default());
    Own { depth: status.pids().count().saturating_sub(1), status, path }
});

/// The directory of one thread or process.
#[derive(Clone, Debug)]
pub struct Dir(PathBuf);

impl Dir {
    /// For an id in our PID namespace.
    pub fn of(pid: Pid) -> Self {
        let shown = if OWN.depth == 0 { Some(pid.as_raw() as u64) } else { translate(pid) };
        Self::shown_as(shown.unwrap_or(0))
    }

    /// For an id as `/proc` has it.
    pub fn shown_as(pid: u64) -> Self {
        Self(format!("/proc/{pid}").into())
    }

    pub(crate) fn own_thread() -> Self {
        Self("/proc/thread-self".into())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// The kernel makes each entry when it is first asked for, and that is most of the cost of a look. This has it
    /// done while the process runs, for the entries that its exec and its exit will need while it stands still.
    pub(crate) fn warm(&self) {
        for name in ["status", "exe", "cwd", "root", "ns/user", "cmdline"] {
            let _ = fs::symlink_metadata(self.path(name));
        }
    }

    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        // `fs::read` would also ask for the size and for the end. These files give all that fits at the first read.
        let (mut file, mut bytes) = (File::open(self.path(name))?, vec![0; 4096]);
        match file.read(&mut bytes)? {
            len if len < bytes.len() => bytes.truncate(len),
            _ => drop(file.read_to_end(&mut bytes)?),
        }
        Ok(bytes)
    }

    pub fn status(&self) -> io::Result<Status> {
        let text = String::from_utf8(self.read("status")?);
        Ok(Status(text.unwrap_or_else(|invalid| String::from_utf8_lossy(invalid.as_bytes()).into_owned())))
    }

    /// `None` once it has given up its memory.
    pub fn rss_bytes(&self) -> Option<u64> {
        let pages = procfs::process::StatM::from_read(&self.read("statm").ok()?[..]).ok()?.resident;
        (pages > 0).then(|| pages * procfs::page_size())
    }

    /// When the thread last ran, on the scheduler's clock of the CPU that it ran on.
    pub(crate) fn last_scheduled(&self) -> Option<Duration> {
        let text = String::from_utf8_lossy(&self.read("sched").ok()?).into_owned();
        let milliseconds =
            text.lines().skip(2).find_map(|line| line.strip_prefix("se.exec_start"))?.rsplit(' ').next()?;
        Duration::try_from_secs_f64(milliseconds.parse::<f64>().ok()? / 1000.0).ok().filter(|time| !time.is_zero())
    }

    pub(crate) fn blocked_call(&self) -> Option<Call> {
        let text = String::from_utf8(self.read("syscall").ok()?).ok()?;
        let mut words = text.split(' ');
        let number = words.next()?.parse().ok()?;
        Some(Call::new(
            number,
            &Vec::from_iter(words.map_while(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok())),
        ))
    }

    pub(crate) fn descriptor_flags(&self, fd: u32) -> Option<i32> {
        let info = io::read_to_string(self.open(&format!("fdinfo/{fd}"), libc::O_RDONLY).ok()?).ok()?;
        i32::from_str_radix(Status(info).field("flags")?, 8).ok()
    }

    /// It needs no stop.
    pub(crate) fn read_memory<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.open("mem", libc::O_RDONLY).ok()?.read_exact_at(&mut bytes, address).ok().map(|()| bytes)
    }

    pub fn comm(&self) -> io::Result<Vec<u8>> {
        let mut name = self.read("comm")?;
        name.pop();
        Ok(name)
    }

    pub fn process(&self) -> procfs::ProcResult<procfs::process::Process> {
        procfs::process::Process::new_with_root(self.0.clone())
    }

    /// It tells a process from a later one with its pid.
    pub fn start_time(&self) -> Option<u64> {
        self.process().and_then(|process| process.stat()).ok().map(|stat| stat.starttime)
    }

    pub fn threads(&self) -> Vec<Pid> {
        let shown = fs::read_dir(self.path("task")).into_iter().flatten().flatten();
        let shown = shown.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let ours = |tid: u64| {
            if OWN.depth == 0 { Some(Pid::from_raw(tid as i32)) } else { Self::shown_as(tid).status().ok()?.pid() }
        };
        shown.filter_map(ours).collect()
    }

    pub fn children(&self) -> Vec<Pid> {
        self.children_of_threads(usize::MAX)
    }

    pub fn first_threads_children(&self) -> Vec<Pid> {
        self.children_of_threads(1)
    }

    fn children_of_threads(&self, count: usize) -> Vec<Pid> {
        let tasks = self.process().and_then(|process| process.tasks()).into_iter().flatten().flatten().take(count);
        let shown = tasks.filter_map(|task| task.children().ok()).flatten();
        shown.filter_map(|pid| Self::shown_as(pid.into()).status().ok()?.pid()).collect()
    }

    /// Where a link such as `cwd` leads, or an empty path.
    pub fn link(&self, name: &str) -> PathBuf {
        let by_descriptor = |file: File| fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()));
        fs::read_link(self.path(name)).or_else(|_| by_descriptor(self.open(name, libc::O_PATH)?)).unwrap_or_default()
    }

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
/// short-lived child that shares our descriptors makes it.
fn open_as_owner(path: &CString, flags: i32, owner: &Status) -> io::Result<File> {
    let (uid, gid) = owner.number("Uid").zip(owner.number("Gid")).ok_or(Errno::EACCES)?;
    let file = File::open("/")?;
    let mut status = 0;
    // SAFETY: the child has its own copy of memory, and makes only system calls before it exits.
    unsafe {
        let child = Errno::result(libc::syscall(libc::SYS_clone, libc::CLONE_FILES, 0usize, 0usize, 0usize, 0usize))?;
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

/// A pidfd's description gives the id as `/proc` shows it. Only Linux 6.9 and later have one for a thread.
fn translate(pid: Pid) -> Option<u64> {
    const PIDFD_THREAD: i32 = libc::O_EXCL;
    let pidfd = open_pidfd(pid, 0).or_else(|| open_pidfd(pid, PIDFD_THREAD))?;
    Status(fs::read_to_string(format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd())).ok()?).number("Pid")
}

pub fn open_pidfd(pid: Pid, flags: i32) -> Option<OwnedFd> {
    // SAFETY: the call takes no pointers, and a descriptor that it returns is new.
    unsafe { own_descriptor(libc::syscall(libc::SYS_pidfd_open, pid.as_raw(), flags)) }
}

/// A copy of one of the process's descriptors. That takes Linux 5.6, and containers may forbid it.
pub(crate) fn borrow_descriptor(pid: Pid, fd: u64) -> Option<OwnedFd> {
    let process = open_pidfd(pid, 0)?;
    // SAFETY: as above.
    unsafe { own_descriptor(libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), fd, 0)) }
}

/// # Safety
/// `result` is an error, or a descriptor that nobody owns.
unsafe fn own_descriptor(result: libc::c_long) -> Option<OwnedFd> {
    // SAFETY: the caller's promise.
    (result >= 0).then(|| unsafe { OwnedFd::from_raw_fd(result as i32) })
}

/// Unlike the ticks in `stat`, this counts nanoseconds.
pub fn cpu_time(pid: Pid) -> Option<Duration> {
    nix::time::clock_getcpuclockid(pid).and_then(|clock| clock.now()).ok().map(Duration::from)
}

/// What can be told from outside. `dir` and `status` are those of one of its live threads.
pub fn examine(pid: Pid, dir: &Dir, status: &Status) -> Examination {
    Examination {
        cmdline: dir.read("cmdline").unwrap_or_default(),
        cpu_time: cpu_time(pid),
        peak_rss_bytes: status.number("VmHWM").map(|kibibytes| kibibytes * 1024),
        payload: None,
    }
}

/// The program that a process is running, as far as that still shows. `None` if it is in mid-exec or gone.
pub fn running_program(dir: &Dir) -> Option<Exec> {
    let mut argv = dir.read("cmdline").ok().filter(|argv| !argv.is_empty())?;
    // A title that has taken the place of the arguments is padded.
    if argv.ends_with(&[0; 3]) {
        argv.truncate(argv.iter().rposition(|&byte| byte != 0).map_or(1, |last| last + 2));
    }
    let (executable, cwd) = (dir.link("exe"), dir.link("cwd"));
    Some(Exec { argv, executable, cwd, environment: dir.read("environ").ok(), ..Exec::default() })
}

/// The inode that identifies a process's PID namespace.
pub fn pid_namespace(dir: &Dir) -> Option<u32> {
    let link = fs::read_link(dir.path("ns/pid")).ok()?;
    link.to_str()?.strip_prefix("pid:[")?.strip_suffix(']')?.parse().ok()
}
