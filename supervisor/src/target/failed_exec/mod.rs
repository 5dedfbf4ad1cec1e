//! Finds out why an exec failed, by looking at its files while the process is still stopped.
//!
//! A cause is given only if it would produce the very error that the kernel gave.

mod format;
mod view;

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use forkline_formats::model::ExecCause;
use forkline_tracer::FailedExec;
use libc::{E2BIG, EACCES, ENOENT, ENOEXEC, ENOTDIR, ETXTBSY};
use nix::errno::Errno;
use nix::sys::statvfs::{FsFlags, fstatvfs};

use self::format::Format;
use self::view::FileView;
use crate::recorder::processes::failed_execs::Diagnosis;

/// The kernel follows no more `#!` lines than this.
const MAX_INTERPRETERS: usize = 5;
const MAX_DIRECTORIES: usize = 1024;
/// After this long, a file that is missing from a directory that has changed may have been there at the time.
const STALE_AFTER: Duration = Duration::from_millis(100);

/// What one file says of the error.
enum Verdict {
    Absent,
    Fault(ExecCause, Option<Vec<u8>>),
    Unknown,
}

/// The exec failed `age` ago.
pub fn diagnose(failure: &FailedExec, age: Duration) -> Diagnosis {
    let view = FileView::of(failure.tid, failure.directory_fd);
    let (errno, count, path) = (failure.errno, failure.count, view.spell_out(&failure.path));
    let mut diagnosis = Diagnosis { errno, count, path, ..Diagnosis::default() };
    diagnosis.cause = match errno {
        E2BIG => ExecCause::ArgumentsTooLong,
        ETXTBSY => ExecCause::Busy,
        ENOENT | ENOTDIR | EACCES | ENOEXEC => {
            let examiner = Examiner { view, errno, failed_at: SystemTime::now() - age, age };
            return examiner.examine_all(failure, diagnosis);
        }
        _ => ExecCause::Unknown,
    };
    diagnosis
}

fn candidates(failure: &FailedExec) -> Vec<Vec<u8>> {
    let Some(directories) = &failure.searched else { return vec![failure.path.clone()] };
    let join = |directory: &[u8]| {
        let slash: &[u8] = if directory.is_empty() || directory.ends_with(b"/") { b"" } else { b"/" };
        [directory, slash, &failure.path].concat()
    };
    directories.split(|&byte| byte == b':').take(MAX_DIRECTORIES).map(join).collect()
}

struct Examiner {
    view: FileView,
    errno: i32,
    failed_at: SystemTime,
    age: Duration,
}

impl Examiner {
    fn examine_all(&self, failure: &FailedExec, diagnosis: Diagnosis) -> Diagnosis {
        let (paths, is_search) = (candidates(failure), failure.searched.is_some());
        let mut is_absent = !failure.is_cut && paths.len() < MAX_DIRECTORIES;
        for path in paths {
            match self.examine(&path, 0) {
                Verdict::Fault(cause, detail) => {
                    return Diagnosis { cause, detail, file: is_search.then_some(path), ..diagnosis };
                }
                Verdict::Unknown => is_absent = false,
                Verdict::Absent => {}
            }
        }
        // A search fails with EACCES if any of its directories is closed to the process.
        let is_missing = is_absent && (matches!(self.errno, ENOENT | ENOTDIR) || (self.errno == EACCES && is_search));
        let cause = if !is_missing {
            ExecCause::Unknown
        } else if failure.path.ends_with(b"\r") {
            ExecCause::CarriageReturn
        } else if is_search {
            ExecCause::NotOnPath
        } else {
            ExecCause::NotFound
        };
        Diagnosis { cause, ..diagnosis }
    }

    /// `depth` is how many `#!` lines led to the file.
    fn examine(&self, path: &[u8], depth: usize) -> Verdict {
        let file = match self.view.locate(path) {
            Ok(file) => file,
            Err(Errno::ENOENT | Errno::ENOTDIR) => return self.examine_absent(path),
            Err(Errno::EACCES) if self.errno == EACCES => return Verdict::Absent,
            Err(_) => return Verdict::Unknown,
        };
        let Some(metadata) = file.metadata().ok().filter(|it| it.is_dir() || !self.has_changed(it)) else {
            return Verdict::Unknown;
        };
        match self.denial(&file, &metadata) {
            Some(cause) => self.fault_if(EACCES, cause, None),
            None => self.examine_contents(&file, depth),
        }
    }

    fn examine_absent(&self, path: &[u8]) -> Verdict {
        if let Some(target) = self.view.link_target(path) {
            return self.fault_if(ENOENT, ExecCause::BrokenLink, Some(target));
        }
        let mut directories = (0..path.len()).rev().filter(|&at| path[at] == b'/').map(|at| &path[..=at]);
        let has_lost_file = self.age > STALE_AFTER && {
            let nearest = directories.find_map(|it| self.view.locate(it).ok()).or_else(|| self.view.locate(b".").ok());
            nearest.and_then(|it| it.metadata().ok()).is_none_or(|it| self.has_changed(&it))
        };
        if has_lost_file { Verdict::Unknown } else { Verdict::Absent }
    }

    /// Why the kernel would refuse the file unread.
    fn denial(&self, file: &File, metadata: &Metadata) -> Option<ExecCause> {
        if metadata.is_dir() {
            Some(ExecCause::Directory)
        } else if !metadata.is_file() {
            Some(ExecCause::NotAFile)
        } else if fstatvfs(file).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_NOEXEC)) {
            Some(ExecCause::NoexecMount)
        } else {
            self.view.lacks_x_bit(metadata).then_some(ExecCause::NotExecutable)
        }
    }

    fn examine_contents(&self, file: &File, depth: usize) -> Verdict {
        match Format::of(file) {
            Some(Format::Script(interpreter)) if depth < MAX_INTERPRETERS => {
                match self.examine(&interpreter, depth + 1) {
                    Verdict::Absent if interpreter.ends_with(b"\r") => {
                        self.fault_if(ENOENT, ExecCause::Crlf, Some(interpreter))
                    }
                    Verdict::Absent | Verdict::Fault(ExecCause::BrokenLink, _) => {
                        self.fault_if(ENOENT, ExecCause::MissingInterpreter, Some(interpreter))
                    }
                    Verdict::Fault(..) => Verdict::Fault(ExecCause::BadInterpreter, Some(interpreter)),
                    Verdict::Unknown => Verdict::Unknown,
                }
            }
            Some(Format::Program { other_cpu, .. }) if self.errno == ENOEXEC => {
                let cause = if other_cpu.is_some() { ExecCause::WrongArchitecture } else { ExecCause::BadFormat };
                Verdict::Fault(cause, other_cpu.map(Vec::from))
            }
            Some(Format::Program { loader: Some(loader), .. })
                if self.view.locate(&loader).err() == Some(Errno::ENOENT) =>
            {
                self.fault_if(ENOENT, ExecCause::MissingLoader, Some(loader))
            }
            Some(Format::Text) => self.fault_if(ENOEXEC, ExecCause::NoShebang, None),
            Some(Format::Other(name)) => self.fault_if(ENOEXEC, ExecCause::BadFormat, name.map(Vec::from)),
            Some(Format::Script(_) | Format::Program { .. }) | None => Verdict::Unknown,
        }
    }

    /// The cause, if `errno`, which it would give, is the error.
    fn fault_if(&self, errno: i32, cause: ExecCause, detail: Option<Vec<u8>>) -> Verdict {
        if errno == self.errno { Verdict::Fault(cause, detail) } else { Verdict::Unknown }
    }

    /// A time in the future is another machine's, and says nothing.
    fn has_changed(&self, metadata: &Metadata) -> bool {
        let since_epoch = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        SystemTime::UNIX_EPOCH.checked_add(since_epoch).is_some_and(|at| at > self.failed_at && at <= SystemTime::now())
    }
}
