//! Gets the payload into a running program, by making one of its threads call `dlopen` at a safe point.
//!
//! ```text
//! save the thread ─▶ __errno_location ─▶ dlopen, unless it has the payload ─▶ the payload's entry ─▶ restore it
//! ```
//!
//! The calls run on a stack of their own, and may wait for locks that other threads hold. So the other threads run on,
//! and the tracer only steps this one from each system call to the next. At every moment, what the thread would do next
//! leads into a signal frame: if the tracer is killed, the kernel restores the thread.

pub mod layout;
mod object;
mod saved;

use std::fs::File;
use std::io;
use std::mem::offset_of;

use forkline_payload::abi::{Config, LateRequest, outer_pid};
use nix::errno::Errno;
use nix::unistd::Pid;

use self::layout::{BUILD, Layout, Libc};
use self::saved::SavedThread;
use super::elf::ElfCache;
use super::memfd::{self, CONTROL_PAGE_BYTES};
use super::payload::Payload;
use super::payload::image::{IMAGE, write_sealed};
use crate::arch;
use crate::proc::Dir;
use crate::proc::failure::OrLog;
use crate::ptrace::remote_syscalls::RemoteSyscalls;
use crate::ptrace::stop::SyscallStop;
use crate::ptrace::tracee::Tracee;

/// Offsets in the scratch mapping, which starts with the calls' stack: a signal frame, a request and two names.
const FRAME_AT: u64 = 256 * 1024;
const REQUEST_AT: u64 = FRAME_AT + 2 * arch::VECTOR_STATE_BYTES as u64;
const MEMFD_NAME_AT: u64 = REQUEST_AT + size_of::<LateRequest>().next_multiple_of(8) as u64;
const LIBRARY_AT: u64 = MEMFD_NAME_AT + 64;
const SCRATCH_BYTES: u64 = LIBRARY_AT + 256;
/// `__libc_dlopen_mode` needs this to heed the other flags.
const RTLD_AS_DLOPEN: u64 = 1 << 31;
/// The rest of a longer message from `dlerror` is left out.
const MAX_ERROR_BYTES: usize = 256;

/// The address of the program's new mailbox, or why it has none.
pub type InjectionResult = Result<u64, String>;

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

pub struct DlopenInjection {
    saved: SavedThread,
    libc: Libc,
    entry: Option<u64>,
    scratch: u64,
    stack_pointer: u64,
    control_page: u64,
    /// The address and old bytes of each thread-local variable that the calls may change.
    variables: Vec<(u64, Vec<u8>)>,
    step: Step,
    /// The thread's next stop.
    next: SyscallStop,
    /// Why the loader could not be given the payload's file.
    failure: Option<io::Error>,
}

impl DlopenInjection {
    /// Starts the calls in a thread that `layout` has found at a safe point. After an error, the thread is as it was.
    /// `identity` is the serial number and pid by which the payload will announce itself.
    pub fn begin(
        tracee: &Tracee,
        layout: &Layout,
        payload: &Payload,
        identity: u64,
        pid: Pid,
        init_arena: impl FnOnce(File) -> io::Result<()>,
    ) -> io::Result<Self> {
        let libc = layout.libc.ok_or(Errno::ENOENT)?;
        let saved = SavedThread::take(tracee, layout, libc)?;
        let mut injection = Self {
            saved,
            libc,
            entry: layout.entry,
            scratch: 0,
            stack_pointer: 0,
            control_page: 0,
            variables: Vec::new(),
            step: Step::ErrnoLocation,
            next: SyscallStop::Entry,
            failure: None,
        };
        if let Err(error) = injection.prepare(tracee, payload, identity, pid, init_arena) {
            injection.finish(tracee, SyscallStop::Exit)?;
            return Err(error);
        }
        Ok(injection)
    }

    /// Maps the scratch memory and the arena, and starts the first call.
    fn prepare(
        &mut self,
        tracee: &Tracee,
        payload: &Payload,
        identity: u64,
        pid: Pid,
        init_arena: impl FnOnce(File) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut calls = RemoteSyscalls::begin(tracee, SyscallStop::Exit)?;
        let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        self.scratch = calls.call(libc::SYS_mmap, &[0, SCRATCH_BYTES, protection as u64, flags as u64, u64::MAX, 0])?;
        self.stack_pointer = self.saved.write_frame(tracee, self.scratch + FRAME_AT)?;
        tracee.write(self.scratch + MEMFD_NAME_AT, memfd::NAME)?;
        tracee.write(self.scratch + LIBRARY_AT, BUILD.library.as_bytes())?;
        self.control_page = memfd::create_arena(&mut calls, self.scratch + MEMFD_NAME_AT, init_arena)?;
        drop(calls);

        let mut request = vec![0; size_of::<LateRequest>()];
        let config = &mut request[offset_of!(LateRequest, config)..][..size_of::<Config>()];
        payload.options().write_to(config, "", [0; 3]);
        let has_raw_seccomp = ElfCache::default().inspect(&Dir::of(pid)).is_ok_and(|elf| elf.has_raw_seccomp);
        let words = [
            (offset_of!(LateRequest, has_raw_seccomp), has_raw_seccomp.into()),
            (offset_of!(LateRequest, identity), identity),
            (offset_of!(LateRequest, outer_pid), outer_pid(identity, pid.as_raw() as u32)),
            (offset_of!(LateRequest, control_page), self.control_page),
        ];
        for (offset, word) in words {
            request[offset..][..8].copy_from_slice(&word.to_ne_bytes());
        }
        tracee.write(self.scratch + REQUEST_AT, &request)?;
        Ok(self.call(tracee, Step::ErrnoLocation, self.libc.errno_location, [0; 2])?)
    }

    /// At a syscall-entry stop, the pending system call becomes one that does nothing.
    fn call(&mut self, tracee: &Tracee, step: Step, function: u64, arguments: [u64; 2]) -> Result<(), Errno> {
        let registers = self.libc.gadgets.call(
            self.saved.registers,
            (function, arguments),
            self.stack_pointer,
            step.has_result(),
            |address, words| tracee.write_words(address, words),
        )?;
        self.step = step;
        tracee.set_registers(&registers)
    }

    /// Returns `None` until the thread is restored.
    pub fn on_syscall(&mut self, tracee: &Tracee) -> Option<InjectionResult> {
        let at = self.next;
        self.next = at.next();
        let registers = tracee.registers().or_log(tracee.tid(), "read its registers")?;
        if at == SyscallStop::Exit {
            return None;
        }
        let Some(result) = self.libc.gadgets.result(&registers, self.stack_pointer, self.step.has_result()) else {
            if let Err(error) = self.intercept_open(tracee) {
                self.failure = Some(error);
            }
            return None;
        };
        let outcome = match self.advance(tracee, result) {
            Ok(None) => return None,
            Ok(Some(outcome)) => outcome,
            Err(errno) => Err(errno.to_string()),
        };
        if outcome.is_ok() {
            // The payload keeps the control page, so it must not be unmapped.
            self.control_page = 0;
        }
        self.finish(tracee, SyscallStop::Entry).or_log(tracee.tid(), "restore it after the injection")?;
        Some(outcome)
    }

    /// If the loader is opening the payload, makes the open return a memfd.
    fn intercept_open(&mut self, tracee: &Tracee) -> io::Result<()> {
        if self.failure.is_none() && matches!(self.step, Step::Dlopen) && memfd::opens(tracee, &BUILD.library)? {
            let mut calls = RemoteSyscalls::begin(tracee, SyscallStop::Entry)?;
            self.next = SyscallStop::Entry;
            let file = memfd::create_file(&mut calls, self.scratch + MEMFD_NAME_AT, |file| write_sealed(&file, IMAGE))?;
            calls.set_result(file);
        }
        Ok(())
    }

    /// Takes the `result` of a function that has returned, and calls the next one, if there is one.
    fn advance(&mut self, tracee: &Tracee, result: u64) -> Result<Option<InjectionResult>, Errno> {
        match self.step {
            Step::ErrnoLocation => self.save_variables(tracee, result)?,
            Step::Dlopen => self.entry = Layout::read(tracee).entry,
            Step::Dlerror => {
                let message = tracee.read_string(result, MAX_ERROR_BYTES);
                // If the loader never got the file, its message would say only that there is none.
                let reason = match self.failure.take() {
                    Some(failure) => failure.to_string(),
                    None => String::from_utf8_lossy(&message?).into_owned(),
                };
                return Ok(Some(Err(reason)));
            }
            Step::Entry => {
                let [mailbox] =
                    tracee.read_words(self.scratch + REQUEST_AT + offset_of!(LateRequest, mailbox) as u64)?;
                if mailbox == 0 {
                    return Ok(Some(Err("another forkline is still recording it".to_owned())));
                }
                return Ok(Some(Ok(mailbox)));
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

    fn finish(&mut self, tracee: &Tracee, at: SyscallStop) -> Result<(), Errno> {
        for (address, bytes) in &self.variables {
            tracee.write(*address, bytes).or_log(tracee.tid(), "restore a thread-local variable");
        }
        self.saved.park(tracee)?;
        let mut calls = RemoteSyscalls::begin(tracee, at)?;
        for (address, bytes) in [(self.scratch, SCRATCH_BYTES), (self.control_page, CONTROL_PAGE_BYTES)] {
            if address != 0 {
                calls.call(libc::SYS_munmap, &[address, bytes]).or_log(tracee.tid(), "unmap the injection's memory");
            }
        }
        // This call is meant to fail: gVisor restarts the thread's own call only if the last one failed.
        let _ = calls.call(libc::SYS_munmap, &[0, 0]);
        drop(calls);
        self.saved.restore(tracee)
    }
}
