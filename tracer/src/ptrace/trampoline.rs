//! Has a thread make a few system calls and go back to where it was, with no further help from the tracer.
//!
//! The tracer may be killed at any moment, and a call that was made in a thread's name must then still end with the
//! right result and registers. So the calls are listed in a frame on the thread's stack, and a few instructions make
//! them. The payload has those. Without it they are written into the padding at the end of the vDSO, which takes no
//! system call and no new mapping.
//!
//! ```text
//! stack pointer ─▶ step | step ... | data | notes | total | the thread's registers | red zone | its own stack
//! step = number, 6 arguments, result_at, counter, base, wanted, mask, when_zero, the address of the total
//! ```
//!
//! After each call, a positive result is replaced by the count at `result_at`, if there is one, and then added to `base`
//! and stored at `counter`. If it is the `wanted` one, the next step follows. Otherwise the thread goes back with the
//! total, or if that is 0 with the result.

use forkline_payload::TRAMPOLINE_ALIGNMENT;
use goblin::elf::program_header::PT_LOAD;
use nix::errno::Errno;

use crate::arch::{self, PAGE_BYTES, RED_ZONE_BYTES, Registers};
use crate::proc::Dir;
use crate::stop::Tracee;

/// No call returns it, in either word size.
const NEVER: i64 = i32::MIN as i64;
/// The total, six arguments, the flags and the instruction pointer.
const TAIL_WORDS: usize = 9;

/// What the tracer keeps in a frame, so that a later one can take over.
pub(crate) type Notes = [u64; 4];

/// A system call, by its native number.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub number: libc::c_long,
    pub arguments: [u64; 6],
}

impl Call {
    pub fn new(number: libc::c_long, given: &[u64]) -> Self {
        Self { number, arguments: std::array::from_fn(|index| given.get(index).copied().unwrap_or(0)) }
    }

    pub fn with(mut self, index: usize, argument: u64) -> Self {
        self.arguments[index] = argument;
        self
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub call: Call,
    /// Where the kernel leaves a 32-bit count that stands for a positive result, as in an `mmsghdr`.
    pub result_at: Option<u64>,
    /// A 32-bit count, and what the call's result is added to before it is stored there.
    pub counter: Option<(u64, u64)>,
    /// The result that leads on to the next step.
    pub wanted: Option<i64>,
    /// What the thread gets if the result is 0, or if it `hides_result`.
    pub when_zero: i64,
    pub hides_result: bool,
}

impl Step {
    pub fn new(call: Call) -> Self {
        Self { call, result_at: None, counter: None, wanted: None, when_zero: 0, hides_result: false }
    }

    /// The thread gets this `result`, whatever comes of the call.
    pub fn unseen(call: Call, result: i64) -> Self {
        Self { when_zero: result, hides_result: true, ..Self::new(call) }
    }
}

/// It is built downwards, so the addresses of its data are known before the steps that use them.
pub(crate) struct Frame {
    own: Registers,
    total_at: u64,
    bottom: u64,
    bytes: Vec<u8>,
}

impl Frame {
    /// The thread will go back with its `own` registers.
    pub fn new(own: Registers, total: u64, notes: Notes) -> Self {
        let bottom = own.stack_pointer().wrapping_sub(RED_ZONE_BYTES);
        let mut frame = Self { own, total_at: 0, bottom, bytes: Vec::new() };
        frame.total_at =
            frame.put_words(&[&[total][..], &own.arguments(), &[own.flags(), own.instruction_pointer()]].concat());
        frame.put(forkline_wire::bytes_of(&notes));
        frame
    }

    pub fn total_at(&self) -> u64 {
        self.total_at
    }

    /// Returns their address.
    pub fn put(&mut self, bytes: &[u8]) -> u64 {
        self.bytes.splice(..0, bytes.iter().copied());
        self.bottom = self.bottom.wrapping_sub(bytes.len() as u64);
        self.bottom
    }

    /// In the program's word size.
    pub fn put_words(&mut self, words: &[u64]) -> u64 {
        self.put(&self.own.encode_words(words))
    }
}

/// A step that has just been made.
pub(crate) struct Outcome {
    /// The thread's own, with the result that it would get if no further step were made.
    pub own: Registers,
    pub total: u64,
    /// That of the step's call.
    pub result: i64,
    pub is_as_wanted: bool,
    pub notes: Notes,
}

/// The code, in one program's memory.
#[derive(Clone, Copy)]
pub(crate) struct Trampoline(u64);

impl Trampoline {
    /// Finds it, or puts it there. `None` if the program's memory is closed to us or has no room.
    pub fn install(tracee: &Tracee, registers: &Registers, mailbox: Option<u64>) -> Option<Self> {
        // A call from outside the region that such a program allows would raise SIGSYS.
        if tracee.dispatches_syscalls() {
            return None;
        }
        let (code, _) = arch::trampoline_code(registers);
        // Unwinders can get through the payload's.
        let in_payload = mailbox.and_then(|mailbox| Some(tracee.read_mailbox(mailbox).ok()?.trampoline));
        if let Some(address) =
            in_payload.filter(|&address| tracee.read(address, code.len()).is_ok_and(|found| found == code))
        {
            return Some(Self(address));
        }
        let auxv = registers.decode_words(&Dir::of(tracee.tid()).read("auxv").ok()?);
        let image =
            |kind| Some(auxv.as_chunks().0.iter().find(|[known, _]| *known == kind)?[1] / PAGE_BYTES * PAGE_BYTES);
        let images = [libc::AT_SYSINFO_EHDR, libc::AT_BASE, libc::AT_PHDR].into_iter().filter_map(image);
        let is_installed = |&address: &u64| match tracee.read(address, code.len()) {
            Ok(found) if found == code => true,
            Ok(found) => found == vec![0; code.len()] && tracee.poke(address, code).is_ok(),
            Err(_) => false,
        };
        images.filter_map(|start| padding_after_code(tracee, start)).find(is_installed).map(Self)
    }

    /// Whether the thread has just left the system call of one.
    pub fn has_just_called(tracee: &Tracee, registers: &Registers) -> bool {
        let (code, after_syscall) = arch::trampoline_code(registers);
        let start = registers.instruction_pointer().wrapping_sub(after_syscall as u64);
        let may_be_one = start.is_multiple_of(TRAMPOLINE_ALIGNMENT as u64) && registers.is_at_syscall();
        may_be_one && tracee.read(start, code.len()).is_ok_and(|found| found == code)
    }

    /// The thread must not be using an earlier frame.
    pub fn start(self, tracee: &Tracee, mut frame: Frame, steps: &[Step]) -> Result<(), Errno> {
        let (total_at, unused) = (frame.total_at, frame.put_words(&[0]));
        for (index, step) in steps.iter().enumerate().rev() {
            let (counter, base) = step.counter.unwrap_or((unused, 0));
            let wanted = step.wanted.filter(|_| index + 1 < steps.len()).unwrap_or(NEVER);
            let mask = if step.hides_result { 0 } else { u64::MAX };
            frame.put_words(&[counter, base, wanted as u64, mask, step.when_zero as u64, total_at]);
            frame.put_words(&[step.result_at.unwrap_or(0)]);
            frame.put_words(&step.call.arguments);
            frame.put_words(&[frame.own.own_number(step.call.number)]);
        }
        tracee.write(frame.bottom, &frame.bytes)?;
        let mut registers = frame.own;
        registers.jump(self.0, frame.bottom);
        tracee.set_registers(&registers)
    }

    /// For a thread that has just left its system call: does what the code would do next, if it were to go back.
    pub fn outcome(tracee: &Tracee, registers: &Registers) -> Result<Outcome, Errno> {
        let [result_at, counter, base, wanted, mask, when_zero, total_at] =
            tracee.read_own_words(registers, registers.stack_pointer())?;
        let mut result = registers.result();
        if result > 0 && result_at != 0 {
            let [count] = tracee.read_own_words(registers, result_at)?;
            result = i64::from(count as u32);
        }
        if result > 0 {
            tracee.write(counter, &(base.wrapping_add(result as u64) as u32).to_ne_bytes())?;
        }
        let [total, arguments @ .., flags, place] = tracee.read_own_words::<TAIL_WORDS>(registers, total_at)?;
        let notes = tracee.read_words(total_at.wrapping_sub(size_of::<Notes>() as u64))?;
        let mut own = *registers;
        own.jump(place, total_at.wrapping_add((TAIL_WORDS * own.word_bytes()) as u64 + RED_ZONE_BYTES));
        own.set_arguments(&arguments);
        own.set_flags(flags);
        own.set_result([total, result as u64 & mask, when_zero].into_iter().find(|&it| it != 0).unwrap_or(0) as i64);
        Ok(Outcome { own, total, result, is_as_wanted: wanted == result as u64, notes })
    }
}

/// Room for a trampoline at the end of the page in which an ELF image's code ends, if that is past the code.
fn padding_after_code(tracee: &Tracee, start: u64) -> Option<u64> {
    let segments = tracee.read_segments(start, PAGE_BYTES as usize)?;
    let mut loaded = segments.iter().filter(|segment| segment.p_type == PT_LOAD);
    let (first, code) = (loaded.clone().next()?, loaded.find(|segment| segment.is_executable())?);
    let end = start.checked_add(code.p_vaddr.checked_sub(first.p_vaddr)?)?.checked_add(code.p_memsz)?;
    end.checked_next_multiple_of(PAGE_BYTES)?.checked_sub(TRAMPOLINE_ALIGNMENT as u64).filter(|&address| address >= end)
}
