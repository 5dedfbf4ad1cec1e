//! Reads the failed execs that the payload has left for the tracer. All of it is the target's memory, so it may be
//! anything.

use std::mem::offset_of;

use forkline_payload::abi::{
    self, EXEC_DIRECTORIES_BYTES, EXEC_NAME_BYTES, EXEC_SIGNAL_MARKER, EXEC_SIGNALS, ExecReports, Mailbox, SlotState,
    ThreadNotes,
};
use nix::unistd::Pid;

use crate::proc::failure::OrLog;
use crate::ptrace::tracee::Tracee;

const MAX_ERRNO: u64 = 4095;
const PATH_BYTES: usize = libc::PATH_MAX as usize;
/// The kernel's limit on one variable.
const VARIABLE_BYTES: usize = 128 << 10;

/// A program that could not be started.
#[derive(Debug)]
pub struct FailedExec {
    /// A thread that is stopped, and has the root, directory and descriptors that the exec had.
    pub tid: Pid,
    /// The CPU's counter when it failed, if that was earlier than now.
    pub ticks: Option<u64>,
    /// The error.
    pub errno: i32,
    /// How many times it failed so.
    pub count: u64,
    /// The path, or the bare name that was searched for. It is empty if `directory_fd` is the program.
    pub path: Vec<u8>,
    /// The descriptor that a relative path starts from, unless that is the working directory.
    pub directory_fd: Option<i32>,
    /// The directories that were searched, as in `PATH`.
    pub searched: Option<Vec<u8>>,
    /// Whether the path or the directories lack their end.
    pub is_cut: bool,
}

/// Whether the thread has sent itself this signal in order to have its failed execs read.
pub fn is_notification(tracee: &Tracee, signal: i32) -> bool {
    EXEC_SIGNALS.contains(&signal)
        && tracee
            .registers()
            .is_ok_and(|it| it.syscall() == Some(libc::SYS_tgkill) && it.argument(3) == EXEC_SIGNAL_MARKER)
}

/// Tells the payload which failures to report from now on.
pub fn set_reports(tracee: &Tracee, mailbox: u64, wanted: ExecReports) {
    let address = mailbox + offset_of!(Mailbox, exec_reports) as u64;
    tracee.write_words(address, &[wanted as u64]).or_log(tracee.tid(), "limit its reports of failed execs");
}

/// A stopped thread's mailbox, from which failures are taken. Each is taken once.
pub struct Failures<'a> {
    tracee: &'a Tracee,
    address: u64,
    mailbox: Mailbox<u64>,
}

impl<'a> Failures<'a> {
    pub fn read(tracee: &'a Tracee, address: u64) -> Option<Self> {
        Some(Self { tracee, address, mailbox: tracee.read_mailbox(address).or_log(tracee.tid(), "read its mailbox")? })
    }

    /// Those of the thread with this thread pointer, or else of all threads, oldest first.
    pub fn take(&self, thread_pointer: Option<u64>) -> Vec<FailedExec> {
        let mut failures = Vec::new();
        for (index, &word) in self.mailbox.exec_slot_owners.iter().enumerate() {
            if SlotState::is_ready(word) && thread_pointer.is_none_or(|owner| owner == word & !SlotState::MASK) {
                let offset = (index * size_of::<abi::FailedExec>()) as u64;
                failures.extend(self.read_slot(self.mailbox.exec_slots.wrapping_add(offset)));
                self.clear(self.address + (offset_of!(Mailbox, exec_slot_owners) + 8 * index) as u64);
            }
        }
        failures.sort_by_key(|failure| failure.ticks);
        failures
    }

    /// How many failures the payload has only counted.
    pub fn take_omitted(&self) -> u64 {
        self.clear(self.address + offset_of!(Mailbox, omitted_execs) as u64);
        self.mailbox.omitted_execs
    }

    /// For a child that is exiting in its parent's memory: the `posix_spawn` that it was made for, if there is one.
    pub fn take_spawn(&self, thread_pointer: u64) -> Option<FailedExec> {
        let notes = thread_pointer.wrapping_add(Some(self.mailbox.thread_notes).filter(|&offset| offset != 0)?);
        let spawn = notes.wrapping_add(offset_of!(ThreadNotes, spawn) as u64);
        let [path @ (1..), directories, errno] = self.tracee.read_words(spawn).ok()? else { return None };
        let errno = u32::from_ne_bytes(*self.tracee.read(errno, 4).ok()?.first_chunk()?);
        let (errno, path) = (valid_errno(errno.into())?, self.tracee.read_string(path, PATH_BYTES).unwrap_or_default());
        let is_search = directories != 0 && !path.contains(&b'/');
        let searched = if is_search { Some(self.tracee.read_string(directories, VARIABLE_BYTES).ok()?) } else { None };
        self.clear(spawn);
        let (tid, is_cut) = (self.tracee.tid(), path.len() == PATH_BYTES);
        Some(FailedExec { tid, ticks: None, errno, count: 1, path, directory_fd: None, searched, is_cut })
    }

    fn read_slot(&self, address: u64) -> Option<FailedExec> {
        let tid = self.tracee.tid();
        let [ticks, errno, count, directory_fd, is_search, is_cut, _tries, name_len, directories_len] =
            self.tracee.read_words(address).or_log(tid, "read a failed exec")?;
        let text = |offset: usize, len: u64, room: usize| {
            self.tracee.read(address.wrapping_add(offset as u64), len.min(room as u64) as usize).ok()
        };
        let name = text(offset_of!(abi::FailedExec, name), name_len, EXEC_NAME_BYTES)?;
        let directories = text(offset_of!(abi::FailedExec, directories), directories_len, EXEC_DIRECTORIES_BYTES)?;
        let (path, searched) =
            if is_search != 0 { (name, Some(directories)) } else { ([directories, name].concat(), None) };
        Some(FailedExec {
            tid,
            ticks: Some(ticks).filter(|&ticks| ticks != 0),
            errno: valid_errno(errno)?,
            count: count.max(1),
            path,
            directory_fd: Some(directory_fd as i32).filter(|&fd| fd != libc::AT_FDCWD),
            searched,
            is_cut: is_cut != 0,
        })
    }

    fn clear(&self, address: u64) {
        self.tracee.write_words(address, &[0]).or_log(self.tracee.tid(), "mark a failed exec as read");
    }
}

fn valid_errno(word: u64) -> Option<i32> {
    (1..=MAX_ERRNO).contains(&word).then_some(word as i32)
}
