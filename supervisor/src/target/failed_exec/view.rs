//! The file system as a stopped thread sees it: from its root and its working directory, and as its user.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;
use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat, openat2, readlinkat};
use nix::sys::stat::Mode;

/// Paths that would lead to our own process, and the entries of the thread's directory that they stand for.
const OWN_PATHS: [(&str, &str); 4] =
    [("/proc/self/", "."), ("/proc/thread-self/", "."), ("/dev/fd/", "fd"), ("/dev/stdin", "fd/0")];

pub struct FileView {
    thread: Dir,
    /// The entry of the thread's directory at which a relative path starts.
    start: String,
    has_our_root: bool,
}

impl FileView {
    pub fn of(tid: Pid, directory_fd: Option<i32>) -> Self {
        let (thread, us) = (Dir::of(tid), Dir::of(nix::unistd::getpid()));
        let has_our_root = thread.link("root") == Path::new("/") && thread.link("ns/mnt") == us.link("ns/mnt");
        Self { thread, start: directory_fd.map_or("cwd".to_owned(), |fd| format!("fd/{fd}")), has_our_root }
    }

    /// A path that starts from a descriptor means nothing without that descriptor's own path.
    pub fn spell_out(&self, path: &[u8]) -> Vec<u8> {
        if self.start == "cwd" || path.starts_with(b"/") {
            return path.to_vec();
        }
        let start = self.thread.link(&self.start);
        if path.is_empty() { start } else { start.join(OsStr::from_bytes(path)) }.into_os_string().into_vec()
    }

    /// An `O_PATH` descriptor, which cannot block on a FIFO or wake a device.
    pub fn locate(&self, path: &[u8]) -> Result<File, Errno> {
        self.open(path, OFlag::empty())
    }

    /// Where the path leads, if it is a symbolic link.
    pub fn link_target(&self, path: &[u8]) -> Option<Vec<u8>> {
        Some(readlinkat(self.open(path, OFlag::O_NOFOLLOW).ok()?, "").ok()?.into_vec())
    }

    fn open(&self, path: &[u8], flags: OFlag) -> Result<File, Errno> {
        let flags = flags | OFlag::O_PATH | OFlag::O_CLOEXEC;
        // A failure to look into the process must not pass for a missing file.
        let entry = |name: &str| self.thread.open(name, libc::O_PATH).map_err(|_| Errno::ESRCH);
        let open_from = |name: &str, path: &[u8]| match path {
            [] => entry(name),
            _ => openat(entry(name)?, path, flags, Mode::empty()).map(File::from),
        };
        if let Some((name, rest)) =
            OWN_PATHS.iter().find_map(|(own, name)| Some((name, path.strip_prefix(own.as_bytes())?)))
        {
            return open_from(name, rest);
        }
        if path.is_empty() && self.start == "cwd" {
            return Err(Errno::ENOENT);
        }
        if self.has_our_root || path.is_empty() {
            return open_from(&self.start, path);
        }
        // Only a walk that begins at the thread's root keeps absolute links and `..` within it.
        let (root, start) = (self.thread.link("root"), self.thread.link(&self.start));
        let start = if path.starts_with(b"/") { Ok(Path::new("")) } else { start.strip_prefix(root) };
        let path = start.map_err(|_| Errno::EXDEV)?.join(OsStr::from_bytes(path));
        openat2(entry("root")?, &path, OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_IN_ROOT))
            .map(File::from)
    }

    /// Whether the file's mode keeps the thread's user from running it.
    pub fn lacks_x_bit(&self, file: &Metadata) -> bool {
        let status = self.thread.status().unwrap_or_default();
        let ids = |name| status.field(name).unwrap_or("").split_whitespace().filter_map(|id| id.parse::<u32>().ok());
        // The last of each line's four ids is the one for files.
        let bits = match ids("Uid").next_back() {
            None | Some(0) => 0o111,
            Some(uid) if uid == file.uid() => 0o100,
            _ if ids("Gid").skip(3).chain(ids("Groups")).any(|gid| gid == file.gid()) => 0o010,
            _ => 0o001,
        };
        file.mode() & bits == 0
    }
}
