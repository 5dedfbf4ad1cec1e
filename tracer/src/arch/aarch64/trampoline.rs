//! The registers' part in `ptrace::trampoline`. The code is the payload's.

use super::registers::Registers;

pub fn trampoline_code(_registers: &Registers) -> (&'static [u8], usize) {
    forkline_payload::trampoline()
}

/// Six arguments, x8 and the program counter; and x30, for unwinders.
pub const TRAMPOLINE_SAVED_WORDS: usize = 9;
pub const TRAMPOLINE_CURSOR_OFFSET: u64 = 56;

impl Registers {
    pub fn saved_by_trampoline(&self) -> [u64; TRAMPOLINE_SAVED_WORDS] {
        let ([first, second, third, fourth, fifth, sixth], raw) = (self.arguments(), &self.raw);
        [first, second, third, fourth, fifth, sixth, raw.regs[8], raw.pc, raw.regs[30]]
    }

    pub fn enter_trampoline(&mut self, code: u64, first_step: u64) {
        self.jump(code, first_step);
    }

    pub fn leave_trampoline(&mut self, saved: [u64; TRAMPOLINE_SAVED_WORDS], stack_pointer: u64) {
        let [arguments @ .., number, address, _] = saved;
        self.jump(address, stack_pointer);
        self.set_arguments(&arguments);
        self.raw.regs[8] = number;
    }
}
