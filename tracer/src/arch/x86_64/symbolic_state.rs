//! Runs instructions on registers whose values are known only in terms of those that they began with.

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::unwind_registers::UnwindRegisters;

const STACK_POINTER: u16 = UnwindRegisters::STACK_POINTER;
/// The DWARF numbers of the registers, in the order in which instructions encode them.
const DWARF_NUMBERS: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
const MAX_STORES: usize = 64;

/// A value in terms of a register, by its DWARF number, and an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// It does not follow from any one register.
    Unknown,
    /// Their sum.
    Sum(u16, i64),
    /// The word at their sum.
    Loaded(u16, i64),
}

impl Value {
    fn plus(self, addend: i64) -> Self {
        match self {
            Self::Sum(base, offset) => Self::Sum(base, offset.wrapping_add(addend)),
            _ => Self::Unknown,
        }
    }
}

/// It follows only the instructions that prologues and epilogues are made of. Any other makes its outputs unknown.
#[derive(Clone)]
pub(super) struct SymbolicState {
    registers: [Value; 16],
    /// Addresses, and what was stored at them.
    stores: Vec<(Value, Value)>,
    highest_call: Value,
}

impl SymbolicState {
    pub fn new(is_after_call: bool) -> Self {
        Self {
            registers: std::array::from_fn(|number| Value::Sum(number as u16, 0)),
            stores: Vec::new(),
            highest_call: if is_after_call { Value::Sum(STACK_POINTER, 0) } else { Value::Unknown },
        }
    }

    pub fn get(&self, number: u16) -> Value {
        self.registers[usize::from(number)]
    }

    /// The highest that the stack pointer has been at a call.
    pub fn highest_call(&self) -> Value {
        self.highest_call
    }

    pub fn load(&self, address: Value) -> Value {
        let Value::Sum(base, offset) = address else { return Value::Unknown };
        self.stores.iter().find(|store| store.0 == address).map_or(Value::Loaded(base, offset), |store| store.1)
    }

    /// For any instruction but a jump or a return. Returns whether the next instruction runs after it.
    pub fn execute(&mut self, instruction: &Instruction, factory: &mut InstructionInfoFactory) -> bool {
        let whole_register = Some(instruction.op0_register()).filter(|register| register.is_gpr64()).and_then(number);
        let immediate = instruction.try_immediate(1).ok().map(|immediate| immediate as i64);
        match (instruction.mnemonic(), whole_register, immediate) {
            (Mnemonic::Hlt | Mnemonic::Int3 | Mnemonic::Ud0 | Mnemonic::Ud1 | Mnemonic::Ud2, ..) => return false,
            (Mnemonic::Call, ..) => self.call(),
            (Mnemonic::Push, ..) => {
                let (value, top) = (self.operand(instruction, 0), self.get(STACK_POINTER).plus(-8));
                self.set(STACK_POINTER, top);
                self.store(top, value);
            }
            (Mnemonic::Pop, Some(to), _) => self.pop(to),
            (Mnemonic::Leave, ..) => {
                self.set(STACK_POINTER, self.get(UnwindRegisters::FRAME_POINTER));
                self.pop(UnwindRegisters::FRAME_POINTER);
            }
            (Mnemonic::Add, Some(to), Some(addend)) => self.set(to, self.get(to).plus(addend)),
            (Mnemonic::Sub, Some(to), Some(addend)) => self.set(to, self.get(to).plus(addend.wrapping_neg())),
            (Mnemonic::Lea, Some(to), _) => self.set(to, self.address(instruction)),
            (Mnemonic::Mov, Some(to), _) => self.set(to, self.operand(instruction, 1)),
            (Mnemonic::Mov, ..) if instruction.op0_kind() == OpKind::Memory => {
                self.store(self.address(instruction), self.operand(instruction, 1));
            }
            _ => {
                let used = factory.info(instruction).used_registers().iter();
                let written = used.filter(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead));
                for to in written.filter_map(|used| number(used.register())) {
                    self.set(to, Value::Unknown);
                }
            }
        }
        true
    }

    fn set(&mut self, number: u16, value: Value) {
        self.registers[usize::from(number)] = value;
    }

    fn call(&mut self) {
        self.highest_call = match (self.highest_call, self.get(STACK_POINTER)) {
            (Value::Sum(old_base, old), Value::Sum(base, new)) if old_base == base => Value::Sum(base, old.max(new)),
            (old, Value::Unknown) => old,
            (_, new) => new,
        };
        for number in DWARF_NUMBERS {
            if number != STACK_POINTER && !UnwindRegisters::PRESERVED.contains(&number) {
                self.set(number, Value::Unknown);
            }
        }
    }

    fn pop(&mut self, to: u16) {
        let top = self.get(STACK_POINTER);
        self.set(STACK_POINTER, top.plus(8));
        self.set(to, self.load(top));
    }

    fn store(&mut self, address: Value, value: Value) {
        self.stores.retain(|store| store.0 != address);
        if matches!(address, Value::Sum(..)) && self.stores.len() < MAX_STORES {
            self.stores.push((address, value));
        }
    }

    fn operand(&self, instruction: &Instruction, index: u32) -> Value {
        match instruction.op_kind(index) {
            OpKind::Register => self.whole(instruction.op_register(index)),
            OpKind::Memory => self.load(self.address(instruction)),
            _ => Value::Unknown,
        }
    }

    fn address(&self, instruction: &Instruction) -> Value {
        if instruction.memory_index() != Register::None || instruction.has_segment_prefix() {
            return Value::Unknown;
        }
        self.whole(instruction.memory_base()).plus(instruction.memory_displacement64() as i64)
    }

    fn whole(&self, register: Register) -> Value {
        number(register).filter(|_| register.is_gpr64()).map_or(Value::Unknown, |number| self.get(number))
    }
}

/// The DWARF number of the general register that this is, or is a part of.
fn number(register: Register) -> Option<u16> {
    DWARF_NUMBERS.get(register.full_register().number()).copied().filter(|_| register.is_gpr())
}
