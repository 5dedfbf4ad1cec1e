//! Hands the payload to a program that cannot open its path: in a chroot, in other namespaces, or as another user.
//!
//! The loader's system calls are stepped until it opens the payload. It gets a memory file of its own instead, which
//! the tracer fills from outside. An arena arrives the same way. If that fails, the loader's complaint is kept off the
//! program's stderr.

use std::io;
use std::mem::offset_of;

use forkline_payload::handoff::Mailbox;

use super::environment::Done;
use super::{Payload, Reach, handover};
use crate::Observer;
use crate::proc::Status;
use crate::remote_call::{Boundary, RemoteCalls};
use crate::stop::Tracee;

pub(super) const BARE_NAME: &str = "libforkline-payload.so";
/// A loader that has made this many calls is not going to ask.
const MAX_CALLS: u32 = 5000;

pub(crate) struct Smuggle {
    library: String,
    mailbox: u64,
    label: u64,
    try_path_first: bool,
    filtered: bool,
    /// The boundary at which it will next stop. The first is the exit of the exec itself.
    next: Boundary,
    is_opening_payload: bool,
    calls: u32,
    /// Why the loader's open has failed.
    failure: Option<io::Error>,
    /// The number of pieces in the complaint that it is writing.
    muted_pieces: Option<u64>,
}

#[derive(PartialEq, Eq)]
pub(crate) enum Progress {
    KeepStepping,
    Done,
}

impl Smuggle {
    pub(super) fn new(library: &str, done: &Done, reach: Reach, status: &Status) -> Self {
        Self {
            library: library.to_owned(),
            mailbox: done.mailbox,
            label: done.label,
            try_path_first: reach == Reach::Perhaps,
            filtered: status.has_own_seccomp_filter(),
            next: Boundary::Exit,
            is_opening_payload: false,
            calls: 0,
            failure: None,
            muted_pieces: None,
        }
    }

    pub fn on_syscall(
        &mut self,
        tracee: &Tracee,
        payload: &Payload,
        observer: &mut impl Observer,
    ) -> io::Result<Progress> {
        let at = self.next;
        self.next = if at == Boundary::Entry { Boundary::Exit } else { Boundary::Entry };
        let progress = match self.failure.take() {
            Some(failure) => self.mute_complaint(tracee, at, failure),
            None => match self.watch_loader(tracee, at, payload, observer) {
                Err(failure) if self.is_opening_payload && tracee.registers().is_ok() => {
                    self.failure = Some(failure);
                    Ok(Progress::KeepStepping)
                }
                progress => progress,
            },
        };
        // A program that was killed meanwhile has not failed to load.
        progress.or_else(|error| if tracee.registers().is_ok() { Err(error) } else { Ok(Progress::Done) })
    }

    /// glibc's loader complains with one `writev`, which is emptied. Returns the `failure` once that is over.
    fn mute_complaint(&mut self, tracee: &Tracee, at: Boundary, failure: io::Error) -> io::Result<Progress> {
        const PIECES: usize = 2;
        let mut registers = tracee.registers()?;
        if let Some(pieces) = self.muted_pieces {
            *registers.argument_mut(PIECES) = pieces;
            tracee.set_registers(&registers)?;
            return Err(failure);
        }
        match registers.syscall() {
            _ if at == Boundary::Exit => {}
            Some(libc::SYS_writev) if registers.argument(0) == 2 => {
                self.muted_pieces = Some(std::mem::take(registers.argument_mut(PIECES)));
                tracee.set_registers(&registers)?;
            }
            // It may make room for the message, or be repeating the open that was put off.
            Some(libc::SYS_mmap) => {}
            _ if handover::opens(tracee, &self.library)? => {}
            _ => return Err(failure),
        }
        self.failure = Some(failure);
        Ok(Progress::KeepStepping)
    }

    fn watch_loader(
        &mut self,
        tracee: &Tracee,
        at: Boundary,
        payload: &Payload,
        observer: &mut impl Observer,
    ) -> io::Result<Progress> {
        if at == Boundary::Entry {
            self.calls += 1;
            self.is_opening_payload = handover::opens(tracee, &self.library)?;
        }
        match at {
            _ if self.calls > MAX_CALLS => Err(io::Error::other("its loader never asked for the payload")),
            _ if !self.is_opening_payload => Ok(Progress::KeepStepping),
            Boundary::Entry if self.try_path_first => Ok(Progress::KeepStepping),
            Boundary::Exit if tracee.registers()?.result() >= 0 => Ok(Progress::Done),
            _ if self.filtered => Err(io::Error::other("its sandbox refuses to let it open the payload")),
            _ => {
                // The calls made for it leave it at an exit, whatever comes of them.
                self.next = Boundary::Entry;
                self.hand_over(tracee, at, payload, observer).map(|()| Progress::Done)
            }
        }
    }

    fn hand_over(
        &self,
        tracee: &Tracee,
        at: Boundary,
        payload: &Payload,
        observer: &mut impl Observer,
    ) -> io::Result<()> {
        let mut calls = RemoteCalls::begin(tracee, at)?;
        let anchor = handover::give_arena(&mut calls, self.label, tracee.tid(), observer)?;
        tracee.write_words(self.mailbox + offset_of!(Mailbox, anchor) as u64, &[anchor])?;
        let library = handover::give_file(&mut calls, self.label, |file| payload.copy_to(&file))?;
        calls.answer(library);
        Ok(())
    }
}
