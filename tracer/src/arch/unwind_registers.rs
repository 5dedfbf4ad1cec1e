//! The registers that unwinding starts from and recovers, by their DWARF numbers.

use forkline_payload::TRAMPOLINE_ALIGNMENT;

use super::code::Code;
use super::cpu::{RED_ZONE_BYTES, Registers, TRAMPOLINE_CURSOR_OFFSET, TRAMPOLINE_SAVED_WORDS, dwarf};

/// In a trampoline's step: the distance from the end of the arguments to the address of the total.
const TOTAL_ADDRESS_OFFSET: u64 = 6 * 8;
/// The distance from the total to the saved program counter, which is the eighth of the registers that follow it.
const SAVED_PROGRAM_COUNTER_OFFSET: u64 = 8 * 8;

/// The general registers of one frame of a 64-bit thread, as far as they are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnwindRegisters {
    values: [u64; Self::COUNT],
    /// A bit for each value that is known.
    known: u64,
}

impl Default for UnwindRegisters {
    fn default() -> Self {
        Self { values: [0; Self::COUNT], known: 0 }
    }
}

impl UnwindRegisters {
    /// How many registers there are.
    pub const COUNT: usize = dwarf::COUNT;
    /// The number of the frame pointer.
    pub const FRAME_POINTER: u16 = dwarf::FRAME_POINTER;
    /// The number of the stack pointer.
    pub const STACK_POINTER: u16 = dwarf::STACK_POINTER;
    /// The number of the program counter.
    pub const PROGRAM_COUNTER: u16 = dwarf::PROGRAM_COUNTER;
    /// The number of the register in which a call leaves its return address, unless a call pushes that.
    pub const LINK: Option<u16> = dwarf::LINK;
    /// The `sample_regs_user` that makes a perf sample hold what [`Self::from_perf`] needs.
    pub const PERF_MASK: u64 = dwarf::PERF_MASK;

    /// For a blocked thread, of which `/proc` shows only these two.
    pub fn at(stack_pointer: u64, program_counter: u64) -> Self {
        let mut registers = Self::default();
        registers.set(Self::STACK_POINTER, Some(stack_pointer));
        registers.set(Self::PROGRAM_COUNTER, Some(program_counter));
        registers
    }

    /// Adds the arguments of the system call that the thread is in. `vfork` keeps its return address in one of them.
    pub fn with_syscall_arguments(mut self, arguments: [u64; 6]) -> Self {
        for (number, value) in dwarf::SYSCALL_ARGUMENTS.into_iter().zip(arguments) {
            self.set(number, Some(value));
        }
        self
    }

    /// Only those that a function must preserve for its caller, besides the stack pointer.
    pub fn preserved(mut self) -> Self {
        self.known &= dwarf::PRESERVED.iter().fold(0, |mask, number| mask | 1 << number);
        self
    }

    /// For a thread at the system call of a copy of the restart trampoline: the registers that it will return with.
    pub fn after_trampoline(&self, memory: &mut impl Code) -> Option<Self> {
        let (code, after_syscall) = forkline_payload::trampoline();
        let start = self.get(Self::PROGRAM_COUNTER)?.checked_sub(after_syscall as u64)?;
        if !start.is_multiple_of(TRAMPOLINE_ALIGNMENT as u64) || !memory.at(start).starts_with(code) {
            return None;
        }
        let mut word = |address: u64| Some(u64::from_ne_bytes(*memory.at(address).first_chunk()?));
        let total_at =
            word(self.get(Self::STACK_POINTER)?.checked_add(TRAMPOLINE_CURSOR_OFFSET + TOTAL_ADDRESS_OFFSET)?)?;
        let end = total_at.checked_add(8 + 8 * TRAMPOLINE_SAVED_WORDS as u64)?;
        let mut registers = self.preserved();
        registers.set(Self::PROGRAM_COUNTER, Some(word(total_at + SAVED_PROGRAM_COUNTER_OFFSET)?));
        registers.set(Self::STACK_POINTER, Some(end.checked_add(RED_ZONE_BYTES)?));
        if let Some(link) = Self::LINK {
            registers.set(link, word(end - 8));
        }
        Some(registers)
    }

    /// `value` gives a register by perf's number for it.
    pub fn from_perf(value: impl Fn(u32) -> u64) -> Self {
        Self { values: dwarf::PERF_NUMBERS.map(value), known: (1 << Self::COUNT) - 1 }
    }

    /// `None` if the register is unknown, or is not a general one.
    pub fn get(&self, number: u16) -> Option<u64> {
        self.values.get(usize::from(number)).copied().filter(|_| self.known >> number & 1 != 0)
    }

    /// Ignores a register that is not a general one.
    pub fn set(&mut self, number: u16, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(number)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << number) | u64::from(value.is_some()) << number;
        }
    }
}

impl Registers {
    /// `None` for a 32-bit program.
    pub fn for_unwinding(&self) -> Option<UnwindRegisters> {
        Some(UnwindRegisters { values: self.in_dwarf_order()?, known: (1 << UnwindRegisters::COUNT) - 1 })
    }
}
