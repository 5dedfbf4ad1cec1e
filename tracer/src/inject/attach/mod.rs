//! Gets the payload into a program that is running, by borrowing one of its threads at a safe point.
//!
//! ```text
//! save the thread ─▶ __errno_location ─▶ dlopen, unless it has the payload ─▶ the payload's entry ─▶ restore it
//! ```
//!
//! The calls run on a stack of their own, and may wait for locks that other threads hold. So those threads run on, and
//! the tracer only steps this one from each system call to the next. At every moment, what the thread would do next
//! leads into a signal frame: if the tracer is killed, the kernel restores the thread.

mod layout;
mod object;
mod saved;

use std::io;
use std::mem::offset_of;

use forkline_payload::handoff::{Config, LateRequest};
use forkline_shm_ring::arena::PAGE_BYTES;
use nix::errno::Errno;

pub(crate) use self::layout::Layout;
use self::layout::{BUILD, Libc};
use self::saved::Saved;
use super::payload::{IMAGE, write_sealed};
use super::{Payload, handover};
use crate::arch::{self, SYSCALL_INSTRUCTION_BYTES};
use crate::remote_call::{Boundary, RemoteCalls};
use crate::stop::Tracee;
use crate::{Observer, Pid};

/// The memory that is lent to the thread: its stack, and then at these offsets a frame, a request and two names.
const FRAME_AT: u64 = 256 * 1024;
const REQUEST_AT: u64 = FRAME_AT + 2 * arch::VECTOR_STATE_BYTES as u64;
const LABEL_AT: u64 = REQUEST_AT + size_of::<LateRequest>().next_multiple_of(8) as u64;
const LIBRARY_AT: u64 = LABEL_AT + 64;
const SCRATCH_BYTES: u64 = LIBRARY_AT + 256;
/// `__libc_dlopen_mode` needs this to heed the other flags.
const RTLD_AS_DLOPEN: u64 = 1 << 31;

/// The address of the program's new mailbox, or why it has none.
pub(crate) type Verdict = Result<u64, String>;

/// The function that the thread is in.
enum Step {
    ErrnoLocation,
    Dlopen,
    Dlerror,
    Entry,
}

impl Step {
    fn has_result(&self) -> bool {
        matches!(self, Self::ErrnoLocation | Self::Dlerror)
    }
}

pub(crate) struct Injection {
    saved: Saved,
    libc: Libc,
    entry: Option<u64>,
    scratch: u64,
    stack_pointer: u64,
    anchor: u64,
    /// The address and bytes of each thread-local variable that the calls may change.
    variables: Vec<(u64, Vec<u8>)>,
    step: Step,
    /// The boundary at which it will next stop.
    next: Boundary,
    /// Why it could not be given the payload's file.
    failure: Option<io::Error>,
}

/// The process, and what it is to be given.
pub(crate) struct Recipient<'a> {
    pub pid: Pid,
    pub stamp: u64,
    pub payload: &'a Payload,
}

impl Injection {
    /// `layout` has found the thread at a safe point. After an error, it is as it was.
    pub fn begin(tracee: &Tracee, layout: &Layout, to: &Recipient, observer: &mut impl Observer) -> io::Result<Self> {
        let libc = layout.libc.ok_or(Errno::ENOENT)?;
        let saved = Saved::take(tracee, layout, libc)?;
        let (scratch, stack_pointer, anchor, variables, failure) = Default::default();
        let (step, next, entry) = (Step::ErrnoLocation, Boundary::Entry, layout.entry);
        let mut injection = Self { saved, libc, entry, scratch, stack_pointer, anchor, variables, step, next, failure };
        if let Err(error) = injection.furnish(tracee, to, observer) {
            injection.finish(tracee, Boundary::Exit)?;
            return Err(error);
        }
        Ok(injection)
    }

    fn furnish(&mut self, tracee: &Tracee, to: &Recipient, observer: &mut impl Observer) -> io::Result<()> {
        let mut calls = RemoteCalls::begin(tracee, Boundary::Exit)?;
        let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        self.scratch = calls.call(libc::SYS_mmap, &[0, SCRATCH_BYTES, protection as u64, flags as u64, u64::MAX, 0])?;
        self.stack_pointer = self.saved.write_frame(tracee, self.scratch + FRAME_AT)?;
        tracee.write(self.scratch + LABEL_AT, handover::LABEL)?;
        tracee.write(self.scratch + LIBRARY_AT, BUILD.library.as_bytes())?;
        self.anchor = handover::give_arena(&mut calls, self.scratch + LABEL_AT, to.pid, observer)?;
        drop(calls);

        let mut request = vec![0; size_of::<LateRequest>()];
        to.payload.options().write_to(
            &mut request[offset_of!(LateRequest, config)..][..size_of::<Config>()],
            "",
            [0; 3],
        );
        for (offset, word) in
            [(offset_of!(LateRequest, stamp), to.stamp), (offset_of!(LateRequest, anchor), self.anchor)]
        {
            request[offset..][..8].copy_from_slice(&word.to_ne_bytes());
        }
        tracee.write(self.scratch + REQUEST_AT, &request)?;
        Ok(self.call(tracee, Step::ErrnoLocation, self.libc.errno_location, [0; 2])?)
    }

    /// At an entry stop, the thread's call becomes one that does nothing.
    fn call(&mut self, tracee: &Tracee, step: Step, function: u64, arguments: [u64; 2]) -> Result<(), Errno> {
        let mut stack_pointer = self.stack_pointer;
        if step.has_result() {
            // The way into the frame overwrites the result, so it first becomes the number of a system call that does
            // not exist. The bare return before that keeps the stack aligned.
            let returns = [self.libc.after_syscall, self.libc.after_syscall - SYSCALL_INSTRUCTION_BYTES];
            stack_pointer -= size_of_val(&returns) as u64;
            tracee.write_words(stack_pointer, &returns)?;
        }
        let mut registers = self.saved.registers;
        registers.enter_function(function, arguments, stack_pointer);
        registers.replace_syscall(libc::SYS_getpid);
        registers.set_result(0);
        self.step = step;
        tracee.set_registers(&registers)
    }

    /// Returns `None` until the thread is restored.
    pub fn on_syscall(&mut self, tracee: &Tracee) -> Option<Verdict> {
        let at = self.next;
        self.next = if at == Boundary::Entry { Boundary::Exit } else { Boundary::Entry };
        // These fail only for a thread that has been killed.
        let registers = tracee.registers().ok().filter(|_| at == Boundary::Entry)?;
        let returned_at = if self.step.has_result() { self.stack_pointer } else { self.stack_pointer + 8 };
        if registers.stack_pointer() != returned_at {
            self.failure = self.answer_open(tracee).err().or(self.failure.take());
            return None;
        }
        let verdict =
            self.go_on(tracee, registers.function_result()).unwrap_or_else(|errno| Some(Err(errno.to_string())))?;
        if verdict.is_ok() {
            self.anchor = 0;
        }
        self.finish(tracee, Boundary::Entry).ok().map(|()| verdict)
    }

    fn answer_open(&mut self, tracee: &Tracee) -> io::Result<()> {
        if self.failure.is_none() && matches!(self.step, Step::Dlopen) && handover::opens(tracee, &BUILD.library)? {
            let mut calls = RemoteCalls::begin(tracee, Boundary::Entry)?;
            self.next = Boundary::Entry;
            let file = handover::give_file(&mut calls, self.scratch + LABEL_AT, |file| write_sealed(&file, IMAGE))?;
            calls.answer(file);
        }
        Ok(())
    }

    /// Makes the next call, if there is one.
    fn go_on(&mut self, tracee: &Tracee, result: u64) -> Result<Option<Verdict>, Errno> {
        match self.step {
            Step::ErrnoLocation => self.save_variables(tracee, result)?,
            Step::Dlopen => self.entry = Layout::read(tracee).entry,
            Step::Dlerror => {
                let error = tracee.read_string(result, 256).map(|text| String::from_utf8_lossy(&text).into_owned());
                return Ok(Some(Err(self.failure.take().map_or(error, |failure| Ok(failure.to_string()))?)));
            }
            Step::Entry => {
                let [mailbox] =
                    tracee.read_words(self.scratch + REQUEST_AT + offset_of!(LateRequest, mailbox) as u64)?;
                let is_taken = || "another forkline is still recording it".to_owned();
                return Ok(Some(Some(mailbox).filter(|&address| address != 0).ok_or_else(is_taken)));
            }
        }
        match (self.entry, &self.step, self.libc.dlerror) {
            (Some(entry), ..) => self.call(tracee, Step::Entry, entry, [self.scratch + REQUEST_AT, 0])?,
            (None, Step::ErrnoLocation, dlerror) => {
                let flags = (libc::RTLD_NOW | libc::RTLD_GLOBAL) as u64 | dlerror.map_or(RTLD_AS_DLOPEN, |_| 0);
                self.call(tracee, Step::Dlopen, self.libc.dlopen, [self.scratch + LIBRARY_AT, flags])?;
            }
            (None, _, Some(dlerror)) => self.call(tracee, Step::Dlerror, dlerror, [0; 2])?,
            (None, _, None) => return Ok(Some(Err("its loader refused them".to_owned()))),
        }
        Ok(None)
    }

    fn save_variables(&mut self, tracee: &Tracee, errno: u64) -> Result<(), Errno> {
        self.variables.push((errno, tracee.read(errno, size_of::<libc::c_int>())?));
        if let Some(state) = self.libc.dlerror_state_offset.map(|offset| errno.wrapping_add(offset)) {
            self.variables.push((state, tracee.read(state, 8)?));
            // Otherwise the loader would free a message that the program has yet to fetch.
            tracee.write_words(state, &[0])?;
        }
        Ok(())
    }

    fn finish(&mut self, tracee: &Tracee, at: Boundary) -> Result<(), Errno> {
        for (address, bytes) in &self.variables {
            let _ = tracee.write(*address, bytes);
        }
        self.saved.park(tracee)?;
        let mut calls = RemoteCalls::begin(tracee, at)?;
        for (address, bytes) in [(self.scratch, SCRATCH_BYTES), (self.anchor, PAGE_BYTES as u64)] {
            let _ = (address != 0).then(|| calls.call(libc::SYS_munmap, &[address, bytes]));
        }
        // gVisor restarts the thread's own call only if the last one failed.
        let _ = calls.call(libc::SYS_munmap, &[0, 0]);
        drop(calls);
        self.saved.restore(tracee)
    }
}
