//! Runs the instructions that prologues and epilogues are made of. Any other makes its outputs unknown.

use super::dwarf::STACK_POINTER;
use super::instructions::{field, flow, signed_field, word_at};
use crate::arch::code::{Code, Flow};
use crate::arch::symbolic_state::{SymbolicState, Value};

/// In most instructions, the stack pointer's number names the zero register.
const ZERO: u16 = STACK_POINTER;

pub struct Instruction {
    word: u32,
    address: u64,
}

impl Instruction {
    pub fn at(code: &mut impl Code, address: u64) -> Option<Self> {
        word_at(code, address).map(|word| Self { word, address })
    }

    pub fn end(&self) -> u64 {
        self.address.wrapping_add(4)
    }

    pub fn flow(&self) -> Flow {
        flow(self.word, self.address)
    }

    pub fn execute(&self, state: &mut SymbolicState) {
        let word = self.word;
        let (first, base, is_set) = (self.register(0), self.register(5), |bit: u32| word >> bit & 1 == 1);
        if word & 0xbf80_0000 == 0x9100_0000 {
            // `add` and `sub` of a number, and so `mov` to or from the stack pointer
            let amount = i64::from(field(word, 10, 12)) << if is_set(22) { 12 } else { 0 };
            state.set(first, state.get(base).plus(if is_set(30) { -amount } else { amount }));
        } else if word & 0xffe0_ffe0 == 0xaa00_03e0 {
            // `mov` between registers
            write(state, first, read(state, self.register(16)));
        } else if word & 0x3a00_0000 == 0x2800_0000 {
            // `ldp` and `stp`
            let scale = if is_set(26) { 4 << field(word, 30, 2) } else { 4 << field(word, 31, 1) };
            let registers = [first, self.register(10)];
            self.access(state, &registers, signed_field(word, 15, 7) * scale, is_set(23), field(word, 23, 2) == 1);
        } else if word & 0x3b00_0000 == 0x3900_0000 {
            // `ldr` and `str` with an unsigned offset
            self.access(state, &[first], 8 * i64::from(field(word, 10, 12)), false, false);
        } else if word & 0x3b20_0000 == 0x3800_0000 {
            // `ldr` and `str` with a signed offset, which may move the base
            self.access(state, &[first], signed_field(word, 12, 9), is_set(10), field(word, 10, 2) == 1);
        } else if word & 0xbfe0_0000 == 0x8b20_0000 || word & 0xff80_0000 == 0x9200_0000 {
            // `add` and `sub` of a register, and `and`: these can write the stack pointer
            state.set(first, Value::Unknown);
        } else if word & 0x1c00_0000 == 0x1000_0000 || word & 0x0e00_0000 == 0x0a00_0000 {
            // Any other arithmetic or logic, on a number or on registers
            write(state, first, Value::Unknown);
        }
    }

    fn register(&self, low: u32) -> u16 {
        field(self.word, low, 5) as u16
    }

    /// A load or a store at an offset from a register, which may be moved on by the offset before or after.
    fn access(&self, state: &mut SymbolicState, registers: &[u16], offset: i64, moves_base: bool, moves_after: bool) {
        let base = self.register(5);
        let (is_vector, is_load) = (self.word >> 26 & 1 == 1, self.word >> 22 & 1 == 1);
        let is_whole = field(self.word, 30, 2) == if registers.len() == 2 { 2 } else { 3 };
        let address = state.get(base).plus(if moves_after { 0 } else { offset });
        if moves_base {
            state.set(base, state.get(base).plus(offset));
        }
        for (&register, at) in registers.iter().zip([address, address.plus(8)]).filter(|_| !is_vector) {
            match (is_load, is_whole) {
                (true, true) => write(state, register, state.load(at)),
                (true, false) => write(state, register, Value::Unknown),
                (false, true) => state.store(at, read(state, register)),
                (false, false) => {}
            }
        }
    }
}

fn read(state: &SymbolicState, register: u16) -> Value {
    if register == ZERO { Value::Unknown } else { state.get(register) }
}

fn write(state: &mut SymbolicState, register: u16, value: Value) {
    if register != ZERO {
        state.set(register, value);
    }
}
