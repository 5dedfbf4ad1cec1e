//! Programs that a process tried to start, and could not.

use serde::{Deserialize, Serialize};

use super::time::Time;

/// How many different failures are kept of one process.
const MAX_KEPT: usize = 16;
const ENOENT: i32 = 2;

/// An exec or a `posix_spawn` that failed. A search along `PATH` is one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FailedExec {
    /// When it last failed.
    pub time: Time,
    /// The program, as the process named it.
    pub path: String,
    /// The error that the kernel gave.
    pub errno: i32,
    /// What was found to be wrong.
    pub cause: ExecCause,
    /// The file that a search led to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The interpreter, loader, link target, architecture or format that the cause is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// How many more times the process failed in just this way.
    pub repeats: u64,
    /// How many of the process's failures were only counted. Only its last entry has any.
    pub omitted: u64,
}

/// Why a program could not be started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ExecCause {
    /// Nothing is at its path.
    NotFound,
    /// No directory that was searched has it.
    NotOnPath,
    /// It is a symbolic link to nothing.
    BrokenLink,
    /// It was not found, and its name ends in a carriage return.
    CarriageReturn,
    /// Its `#!` line ends in CRLF.
    Crlf,
    /// The interpreter that its `#!` line names is missing.
    MissingInterpreter,
    /// That interpreter is there, and cannot be run itself.
    BadInterpreter,
    /// The ELF loader that it names is missing.
    MissingLoader,
    /// It has no x bit for the process's user.
    NotExecutable,
    /// It is a directory.
    Directory,
    /// It is a FIFO, a socket or a device.
    NotAFile,
    /// Its file system is mounted `noexec`.
    NoexecMount,
    /// It is built for another CPU.
    WrongArchitecture,
    /// It is text with no `#!` line.
    NoShebang,
    /// It is not in a format that Linux runs.
    BadFormat,
    /// Something has it open for writing.
    Busy,
    /// Its arguments and environment are more than the kernel takes.
    ArgumentsTooLong,
    /// Only the error is known.
    #[default]
    #[serde(other)]
    Unknown,
}

impl FailedExec {
    /// Why it failed, in a few words.
    pub fn reason(&self) -> String {
        let detail = self.detail.as_deref().unwrap_or("?");
        match self.cause {
            ExecCause::NotFound => "no such file".to_owned(),
            ExecCause::NotOnPath => "not found on PATH".to_owned(),
            ExecCause::BrokenLink => format!("it is a broken link to {detail}"),
            ExecCause::CarriageReturn => "its name ends in a carriage return".to_owned(),
            ExecCause::Crlf => "its #! line ends in CRLF".to_owned(),
            ExecCause::MissingInterpreter => format!("its interpreter {detail} is missing"),
            ExecCause::BadInterpreter => format!("its interpreter {detail} cannot be run"),
            ExecCause::MissingLoader => format!("its ELF loader {detail} is missing"),
            ExecCause::NotExecutable => "it has no execute permission (x bit)".to_owned(),
            ExecCause::Directory => "it is a directory".to_owned(),
            ExecCause::NotAFile => "it is not a regular file".to_owned(),
            ExecCause::NoexecMount => "its file system is mounted noexec".to_owned(),
            ExecCause::WrongArchitecture => format!("it is built for another architecture, {detail}"),
            ExecCause::NoShebang => "it does not begin with a #! line".to_owned(),
            ExecCause::BadFormat => match &self.detail {
                Some(format) => format!("it is {format}, not a Linux executable"),
                None => "it is not in an executable format".to_owned(),
            },
            ExecCause::Busy => "it is open for writing (text file busy)".to_owned(),
            ExecCause::ArgumentsTooLong => "its argument list is too long".to_owned(),
            ExecCause::Unknown => {
                let error = std::io::Error::from_raw_os_error(self.errno).to_string();
                error.split(" (os error").next().unwrap_or_default().to_lowercase()
            }
        }
    }

    /// How many times the process failed in this way.
    pub fn count(&self) -> u64 {
        self.repeats.saturating_add(1)
    }

    /// Builds and scripts try for optional tools all the time. A file that is there and cannot be run is rarely meant.
    pub(crate) fn may_be_probe(&self) -> bool {
        matches!(self.cause, ExecCause::NotFound | ExecCause::NotOnPath)
            || (self.cause, self.errno) == (ExecCause::Unknown, ENOENT)
    }

    /// The same failure, apart from its time and its counts.
    fn is_like(&self, other: &Self) -> bool {
        (&self.path, self.errno, self.cause, &self.file, &self.detail)
            == (&other.path, other.errno, other.cause, &other.file, &other.detail)
    }
}

/// Adds a failure to those of a process. The first few and the latest are kept, since a process dies of its last. One
/// with no error only adds to the count of those that were omitted.
pub(super) fn add(known: &mut Vec<FailedExec>, mut failure: FailedExec) {
    let mut omitted = known.last_mut().map_or(0, |last| std::mem::take(&mut last.omitted));
    omitted = omitted.saturating_add(failure.omitted);
    if failure.errno != 0 {
        if let Some(index) = known.iter().position(|earlier| earlier.is_like(&failure)) {
            failure.repeats = failure.repeats.saturating_add(known.remove(index).count());
        } else if known.len() >= MAX_KEPT {
            omitted = omitted.saturating_add(known.pop().map_or(0, |dropped| dropped.count()));
        }
        known.push(failure);
    }
    if let Some(last) = known.last_mut() {
        last.omitted = omitted;
    }
}
