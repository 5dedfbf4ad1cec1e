//! Makes a thread run a few system calls and return to where it was, with no further help from the tracer.
//!
//! The tracer may be killed at any moment, and a call that was made in a thread's name must then still end with the
//! right result and registers. So the calls are listed in a frame on the thread's stack, and a few instructions make
//! them. The payload has that code. Without the payload, the code is written into the padding at the end of the vDSO,
//! which takes no system call and no new mapping.
//!
//! ```text
//! stack pointer ─▶ step | step ... | data | metadata | total | the thread's registers | red zone | its own stack
//! step = number, 6 arguments, result_at, counter, base, expected, mask, when_zero, the address of the total
//! ```
//!
//! After each call, a positive result is replaced by the count at `result_at`, if there is one, and then added to
//! `base` and stored at `counter`. If the result is the `expected` one, the next step follows. Otherwise the thread
//! returns with the total, or if that is 0 with the result.

use goblin::elf::program_header::PT_LOAD;
use nix::errno::Errno;

use super::tracee::Tracee;
use crate::arch::{self, RED_ZONE_BYTES, Registers, Syscall, TRAMPOLINE_ALIGNMENT, TRAMPOLINE_SAVED_WORDS, page_bytes};
use crate::proc::Dir;
use crate::proc::failure::OrLog;

/// A result that no call returns, in either word size.
const NEVER: i64 = i32::MIN as i64;
/// The total, and the thread's registers.
const TAIL_WORDS: usize = 1 + TRAMPOLINE_SAVED_WORDS;

/// What the tracer keeps in a frame, so that a later tracer can take the frame over.
pub type Metadata = [u64; 4];

/// One system call of a frame, and what is done with its result.
#[derive(Clone, Copy)]
pub struct Step {
    pub call: Syscall,
    /// Where the kernel leaves a 32-bit count that stands for a positive result, as in an `mmsghdr`.
    pub result_at: Option<u64>,
    /// The address of a 32-bit count, and the base that is added to the call's result before it is stored there.
    pub counter: Option<(u64, u64)>,
    /// The result that leads on to the next step.
    pub expected: Option<i64>,
    /// What the thread gets if the result is 0, or if the step `hides_result`.
    pub when_zero: i64,
    pub hides_result: bool,
}

impl Step {
    pub fn new(call: Syscall) -> Self {
        Self { call, result_at: None, counter: None, expected: None, when_zero: 0, hides_result: false }
    }

    /// The thread gets this `result`, whatever comes of the call.
    pub fn with_fixed_result(call: Syscall, result: i64) -> Self {
        Self { when_zero: result, hides_result: true, ..Self::new(call) }
    }
}

/// A frame is built downwards, so the addresses of its data are known before the steps that use them.
pub struct Frame {
    original: Registers,
    total_at: u64,
    bottom: u64,
    bytes: Vec<u8>,
}

impl Frame {
    /// The thread will return with the `original` registers.
    pub fn new(original: Registers, total: u64, metadata: Metadata) -> Self {
        let bottom = original.stack_pointer().wrapping_sub(RED_ZONE_BYTES);
        let mut frame = Self { original, total_at: 0, bottom, bytes: Vec::new() };
        frame.total_at = frame.put_words(&[&[total][..], &original.saved_by_trampoline()].concat());
        frame.put(forkline_wire::bytes_of(&metadata));
        frame
    }

    /// For calls that are the tracer's own, and continue none of the thread's.
    pub fn returning_to(original: Registers) -> Self {
        Self::new(original, 0, Metadata::default())
    }

    pub fn total_at(&self) -> u64 {
        self.total_at
    }

    /// Adds bytes to the frame, and returns their address.
    pub fn put(&mut self, bytes: &[u8]) -> u64 {
        self.bytes.splice(..0, bytes.iter().copied());
        self.bottom = self.bottom.wrapping_sub(bytes.len() as u64);
        self.bottom
    }

    /// Adds words in the program's word size, and returns their address.
    pub fn put_words(&mut self, words: &[u64]) -> u64 {
        self.put(&self.original.encode_words(words))
    }
}

/// The state after a step's system call.
pub struct Outcome {
    /// The thread's original registers, with the result that it would get if no further step were made.
    pub original: Registers,
    pub total: u64,
    /// The result of the step's call.
    pub result: i64,
    pub is_expected: bool,
    pub metadata: Metadata,
}

/// The address of the code in one program's memory.
#[derive(Clone, Copy)]
pub struct Trampoline(u64);

impl Trampoline {
    /// Finds the code, or writes it. `None` if the program's memory is closed to us or has no room.
    pub fn install(tracee: &Tracee, registers: &Registers, mailbox: Option<u64>) -> Option<Self> {
        // Under syscall user dispatch, a call from outside the region that the program allows would raise SIGSYS.
        if tracee.dispatches_syscalls() {
            return None;
        }
        let (code, _) = arch::trampoline_code(registers);
        // The payload's copy comes first, because it has unwind information.
        let in_payload = mailbox.and_then(|mailbox| Some(tracee.read_mailbox(mailbox).ok()?.trampoline));
        if let Some(address) =
            in_payload.filter(|&address| tracee.read(address, code.len()).is_ok_and(|found| found == code))
        {
            return Some(Self(address));
        }
        let auxv = Dir::of(tracee.tid()).read("auxv").or_log(tracee.tid(), "read its auxiliary vector")?;
        let auxv = registers.decode_words(&auxv);
        let page = page_bytes();
        let image = |kind| Some(auxv.as_chunks().0.iter().find(|[known, _]| *known == kind)?[1] / page * page);
        // The vDSO, the loader and the program
        let images = [libc::AT_SYSINFO_EHDR, libc::AT_BASE, libc::AT_PHDR].into_iter().filter_map(image);
        for address in images.filter_map(|start| padding_after_code(tracee, start)) {
            let Ok(found) = tracee.read(address, code.len()) else { continue };
            if found == code {
                return Some(Self(address));
            }
            let is_unused = found == vec![0; code.len()];
            if is_unused && tracee.poke(address, code).or_log(tracee.tid(), "write the trampoline").is_some() {
                return Some(Self(address));
            }
        }
        None
    }

    /// Whether the thread has just left a trampoline's system call.
    pub fn has_just_called(tracee: &Tracee, registers: &Registers) -> bool {
        let (code, after_syscall) = arch::trampoline_code(registers);
        let start = registers.instruction_pointer().wrapping_sub(after_syscall as u64);
        let is_plausible = start.is_multiple_of(TRAMPOLINE_ALIGNMENT as u64) && registers.is_at_syscall();
        is_plausible && tracee.read(start, code.len()).is_ok_and(|found| found == code)
    }

    /// Writes the frame and points the thread at the code. The thread must not be using an earlier frame.
    pub fn start(self, tracee: &Tracee, mut frame: Frame, steps: &[Step]) -> Result<(), Errno> {
        let total_at = frame.total_at;
        // The code always stores a count, so a step with no counter is given this word.
        let unused = frame.put_words(&[0]);
        frame.put(&vec![0; (frame.bottom % arch::STACK_ALIGNMENT) as usize]);
        for (index, step) in steps.iter().enumerate().rev() {
            let (counter, base) = step.counter.unwrap_or((unused, 0));
            let expected = step.expected.filter(|_| index + 1 < steps.len()).unwrap_or(NEVER);
            let mask = if step.hides_result { 0 } else { u64::MAX };
            frame.put_words(&[counter, base, expected as u64, mask, step.when_zero as u64, total_at]);
            frame.put_words(&[step.result_at.unwrap_or(0)]);
            frame.put_words(&step.call.arguments);
            frame.put_words(&[frame.original.abi_number(step.call.number)]);
        }
        tracee.write(frame.bottom, &frame.bytes)?;
        let mut registers = frame.original;
        registers.enter_trampoline(self.0, frame.bottom);
        tracee.set_registers(&registers)
    }

    /// For a thread that has just left the trampoline's system call: emulates the code from there to its return.
    pub fn outcome(tracee: &Tracee, registers: &Registers) -> Result<Outcome, Errno> {
        let [result_at, counter, base, expected, mask, when_zero, total_at] =
            tracee.read_abi_words(registers, registers.stack_pointer().wrapping_add(arch::TRAMPOLINE_CURSOR_OFFSET))?;
        let mut result = registers.result();
        if result > 0 && result_at != 0 {
            let [count] = tracee.read_abi_words(registers, result_at)?;
            result = i64::from(count as u32);
        }
        if result > 0 {
            tracee.write(counter, &(base.wrapping_add(result as u64) as u32).to_ne_bytes())?;
        }
        let [total, saved @ ..] = tracee.read_abi_words::<TAIL_WORDS>(registers, total_at)?;
        let metadata = tracee.read_words(total_at.wrapping_sub(size_of::<Metadata>() as u64))?;
        let mut original = *registers;
        let stack_pointer = total_at.wrapping_add((TAIL_WORDS * original.word_bytes()) as u64 + RED_ZONE_BYTES);
        original.leave_trampoline(saved, stack_pointer);
        let returned = [total, result as u64 & mask, when_zero].into_iter().find(|&value| value != 0);
        original.set_result(returned.unwrap_or(0) as i64);
        Ok(Outcome { original, total, result, is_expected: expected == result as u64, metadata })
    }
}

/// Room for a trampoline at the end of the page in which an ELF image's code ends, if that is past the code.
fn padding_after_code(tracee: &Tracee, start: u64) -> Option<u64> {
    let segments = tracee.read_segments(start, page_bytes() as usize)?;
    let mut loaded = segments.iter().filter(|segment| segment.p_type == PT_LOAD);
    let (first, code) = (loaded.clone().next()?, loaded.find(|segment| segment.is_executable())?);
    let end = start.checked_add(code.p_vaddr.checked_sub(first.p_vaddr)?)?.checked_add(code.p_memsz)?;
    let address = end.checked_next_multiple_of(page_bytes())?.checked_sub(TRAMPOLINE_ALIGNMENT as u64)?;
    (address >= end).then_some(address)
}
