//! Injects a program that cannot open the payload's path: in a chroot, in other namespaces, or as another user.
//!
//! The loader's system calls are stepped until it opens the payload. The open then returns a memfd, which the tracer
//! fills from outside. An arena arrives the same way. If that fails, the loader's error message is kept off the
//! program's stderr.

use std::fs::File;
use std::io;
use std::mem::offset_of;

use forkline_payload::abi::Mailbox;

use super::access::Access;
use super::environment::Preloaded;
use crate::inject::memfd;
use crate::inject::payload::Payload;
use crate::proc::Status;
use crate::ptrace::remote_syscalls::RemoteSyscalls;
use crate::ptrace::stop::SyscallStop;
use crate::ptrace::tracee::Tracee;

/// What the payload is called in a musl program that cannot open its path.
pub(super) const BARE_NAME: &str = "libforkline-payload.so";
/// A loader that has made this many calls is not going to open the payload.
const MAX_CALLS: u32 = 5000;

pub struct MemfdInjection {
    library: String,
    mailbox: u64,
    memfd_name: u64,
    /// The path that the loader's open is to try first, and during that call the loader's own. Landlock may let a
    /// program open the payload's named file and not the arena, so this is its path in `/proc`.
    trial_path: Option<u64>,
    has_seccomp_filter: bool,
    /// The thread's next stop. The first is the exit of the exec itself.
    next: SyscallStop,
    is_opening_payload: bool,
    calls: u32,
    /// Why the loader's open has failed.
    failure: Option<io::Error>,
    /// The `iovcnt` of the loader's error message, while its `writev` runs with none.
    suppressed_iov_count: Option<u64>,
}

#[derive(PartialEq, Eq)]
pub enum Progress {
    KeepStepping,
    Done,
}

impl MemfdInjection {
    pub(super) fn new(library: &str, preloaded: &Preloaded, access: Access, status: &Status) -> Self {
        Self {
            library: library.to_owned(),
            mailbox: preloaded.mailbox,
            memfd_name: preloaded.memfd_name,
            trial_path: (access == Access::Maybe).then_some(preloaded.path_in_proc),
            has_seccomp_filter: status.has_own_seccomp_filter(),
            next: SyscallStop::Exit,
            is_opening_payload: false,
            calls: 0,
            failure: None,
            suppressed_iov_count: None,
        }
    }

    pub fn on_syscall(
        &mut self,
        tracee: &Tracee,
        payload: &Payload,
        init_arena: impl FnOnce(File) -> io::Result<()>,
    ) -> io::Result<Progress> {
        let at = self.next;
        self.next = at.next();
        let progress = match self.failure.take() {
            Some(failure) => self.suppress_loader_error(tracee, at, failure),
            None => match self.watch_loader(tracee, at, payload, init_arena) {
                Err(failure) if self.is_opening_payload && !tracee.is_dead() => {
                    self.failure = Some(failure);
                    Ok(Progress::KeepStepping)
                }
                progress => progress,
            },
        };
        match progress {
            // A program that was killed meanwhile has not failed to load.
            Err(_) if tracee.is_dead() => Ok(Progress::Done),
            progress => progress,
        }
    }

    /// glibc's loader prints its error with one `writev`, which is emptied. Returns the `failure` once that is over.
    fn suppress_loader_error(&mut self, tracee: &Tracee, at: SyscallStop, failure: io::Error) -> io::Result<Progress> {
        const IOV_COUNT: usize = 2;
        let mut registers = tracee.registers()?;
        if let Some(iov_count) = self.suppressed_iov_count {
            *registers.argument_mut(IOV_COUNT) = iov_count;
            tracee.set_registers(&registers)?;
            return Err(failure);
        }
        match registers.syscall() {
            _ if at == SyscallStop::Exit => {}
            Some(libc::SYS_writev) if registers.argument(0) == libc::STDERR_FILENO as u64 => {
                self.suppressed_iov_count = Some(std::mem::take(registers.argument_mut(IOV_COUNT)));
                tracee.set_registers(&registers)?;
            }
            // The loader may map memory for the message, or be making the open that was put off.
            Some(libc::SYS_mmap) => {}
            _ if memfd::opens(tracee, &self.library)? => {}
            _ => return Err(failure),
        }
        self.failure = Some(failure);
        Ok(Progress::KeepStepping)
    }

    fn watch_loader(
        &mut self,
        tracee: &Tracee,
        at: SyscallStop,
        payload: &Payload,
        init_arena: impl FnOnce(File) -> io::Result<()>,
    ) -> io::Result<Progress> {
        if at == SyscallStop::Entry {
            self.calls += 1;
            self.is_opening_payload = memfd::opens(tracee, &self.library)?;
        }
        if self.is_opening_payload {
            self.swap_trial_path(tracee)?;
        }
        match at {
            _ if self.calls > MAX_CALLS => Err(io::Error::other("its loader never asked for the payload")),
            _ if !self.is_opening_payload => Ok(Progress::KeepStepping),
            SyscallStop::Entry if self.trial_path.is_some() => Ok(Progress::KeepStepping),
            SyscallStop::Exit if tracee.registers()?.result() >= 0 => Ok(Progress::Done),
            _ if self.has_seccomp_filter => Err(io::Error::other("its sandbox refuses to let it open the payload")),
            _ => {
                // The remote calls leave the thread at a syscall-exit stop, whatever comes of them.
                self.next = SyscallStop::Entry;
                self.substitute_memfd(tracee, at, payload, init_arena).map(|()| Progress::Done)
            }
        }
    }

    fn swap_trial_path(&mut self, tracee: &Tracee) -> io::Result<()> {
        let Some(path) = &mut self.trial_path else { return Ok(()) };
        let mut registers = tracee.registers()?;
        if let Some(index) = memfd::path_argument(&registers) {
            std::mem::swap(registers.argument_mut(index), path);
        }
        Ok(tracee.set_registers(&registers)?)
    }

    fn substitute_memfd(
        &self,
        tracee: &Tracee,
        at: SyscallStop,
        payload: &Payload,
        init_arena: impl FnOnce(File) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut calls = RemoteSyscalls::begin(tracee, at)?;
        let control_page = memfd::create_arena(&mut calls, self.memfd_name, init_arena)?;
        tracee.write_words(self.mailbox + offset_of!(Mailbox, control_page) as u64, &[control_page])?;
        let library = memfd::create_file(&mut calls, self.memfd_name, |file| payload.copy_to(&file))?;
        calls.set_result(library);
        Ok(())
    }
}
