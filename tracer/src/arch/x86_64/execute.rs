//! Runs the instructions that prologues and epilogues are made of. Any other makes its outputs unknown.

use iced_x86::{FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::dwarf::{FRAME_POINTER, STACK_POINTER};
use super::instructions::decode;
use crate::arch::code::{Code, Flow};
use crate::arch::symbolic_state::{SymbolicState, Value};

/// The DWARF numbers of the registers, in the order in which instructions encode them.
const DWARF_NUMBERS: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];

pub struct Instruction(iced_x86::Instruction);

impl Instruction {
    pub fn at(code: &mut impl Code, address: u64) -> Option<Self> {
        decode(code, address).map(Self)
    }

    pub fn end(&self) -> u64 {
        self.0.next_ip()
    }

    pub fn flow(&self) -> Flow {
        use Mnemonic::{Call, Hlt, Int3, Ud0, Ud1, Ud2};
        match (self.0.mnemonic(), self.0.flow_control()) {
            (Hlt | Int3 | Ud0 | Ud1 | Ud2, _) => Flow::Trap,
            (Call, _) => Flow::Call,
            (_, FlowControl::UnconditionalBranch) => Flow::Jump(self.0.near_branch_target()),
            (_, FlowControl::ConditionalBranch) => Flow::Branch(self.0.near_branch_target()),
            (_, FlowControl::IndirectBranch) if self.0.is_ip_rel_memory_operand() => Flow::JumpThroughSlot,
            (_, FlowControl::IndirectBranch) => Flow::ComputedJump,
            (_, FlowControl::Return) => Flow::Return,
            _ => Flow::Next,
        }
    }

    /// For an instruction whose flow is [`Flow::Next`].
    pub fn execute(&self, state: &mut SymbolicState) {
        let instruction = &self.0;
        let whole_register = Some(instruction.op0_register()).filter(|register| register.is_gpr64()).and_then(number);
        let immediate = instruction.try_immediate(1).ok().map(|immediate| immediate as i64);
        match (instruction.mnemonic(), whole_register, immediate) {
            (Mnemonic::Push, ..) => {
                let (value, top) = (self.operand(state, 0), state.get(STACK_POINTER).plus(-8));
                state.set(STACK_POINTER, top);
                state.store(top, value);
            }
            (Mnemonic::Pop, Some(to), _) => pop(state, to),
            (Mnemonic::Leave, ..) => {
                state.set(STACK_POINTER, state.get(FRAME_POINTER));
                pop(state, FRAME_POINTER);
            }
            (Mnemonic::Add, Some(to), Some(addend)) => state.set(to, state.get(to).plus(addend)),
            (Mnemonic::Sub, Some(to), Some(addend)) => state.set(to, state.get(to).plus(addend.wrapping_neg())),
            (Mnemonic::Lea, Some(to), _) => state.set(to, self.address(state)),
            (Mnemonic::Mov, Some(to), _) => state.set(to, self.operand(state, 1)),
            (Mnemonic::Mov, ..) if instruction.op0_kind() == OpKind::Memory => {
                state.store(self.address(state), self.operand(state, 1));
            }
            _ => {
                let mut factory = InstructionInfoFactory::new();
                let used = factory.info(instruction).used_registers().iter();
                let written = used.filter(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead));
                for to in written.filter_map(|used| number(used.register())) {
                    state.set(to, Value::Unknown);
                }
            }
        }
    }

    fn operand(&self, state: &SymbolicState, index: u32) -> Value {
        match self.0.op_kind(index) {
            OpKind::Register => whole(state, self.0.op_register(index)),
            OpKind::Memory => state.load(self.address(state)),
            _ => Value::Unknown,
        }
    }

    fn address(&self, state: &SymbolicState) -> Value {
        if self.0.memory_index() != Register::None || self.0.has_segment_prefix() {
            return Value::Unknown;
        }
        whole(state, self.0.memory_base()).plus(self.0.memory_displacement64() as i64)
    }
}

fn pop(state: &mut SymbolicState, to: u16) {
    let top = state.get(STACK_POINTER);
    state.set(STACK_POINTER, top.plus(8));
    state.set(to, state.load(top));
}

fn whole(state: &SymbolicState, register: Register) -> Value {
    number(register).filter(|_| register.is_gpr64()).map_or(Value::Unknown, |number| state.get(number))
}

/// The DWARF number of the general register that this is, or is a part of.
fn number(register: Register) -> Option<u16> {
    DWARF_NUMBERS.get(register.full_register().number()).copied().filter(|_| register.is_gpr())
}
