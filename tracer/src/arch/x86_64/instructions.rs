//! Recognises calls, jumps and stubs in a program's code.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, Register};

use crate::arch::code::{CallTarget, Code};

/// The usual lengths of a call, the most common first.
const CALL_LENGTHS: [u64; 6] = [5, 6, 2, 3, 7, 4];

impl CallTarget {
    /// `None` if no call ends at `return_address`.
    pub fn before(code: &mut impl Code, return_address: u64) -> Option<Self> {
        let call = CALL_LENGTHS.into_iter().find_map(|len| {
            let instruction = decode(code, return_address.checked_sub(len)?)?;
            (instruction.mnemonic() == Mnemonic::Call && instruction.next_ip() == return_address).then_some(instruction)
        })?;
        Some(if call.is_call_near() {
            let target = call.near_branch_target();
            plt_slot(code.at(target), target).map_or(Self::Direct(target), Self::Slot)
        } else if call.is_ip_rel_memory_operand() {
            Self::Slot(call.ip_rel_memory_address())
        } else {
            Self::Computed
        })
    }
}

/// The slot that a stub in the PLT jumps through, if `bytes`, which are at `address`, begin with such a stub.
pub fn plt_slot(bytes: &[u8], address: u64) -> Option<u64> {
    let instructions = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).into_iter();
    let jump = instructions.take(2).find(|instruction| instruction.mnemonic() != Mnemonic::Endbr64)?;
    (jump.is_jmp_near_indirect() && jump.is_ip_rel_memory_operand()).then(|| jump.ip_rel_memory_address())
}

/// Whether the code clears the frame pointer and then makes the call that returns here, with no branch between. That is
/// how the ABI has a thread's outermost frame marked.
pub fn is_outermost_call(code: &mut impl Code, return_address: u64) -> bool {
    (4..=24).filter_map(|distance| return_address.checked_sub(distance)).any(|start| {
        let Some(mut instruction) = decode(code, start) else { return false };
        let operands = [instruction.op0_register(), instruction.op1_register()].map(Register::full_register);
        if instruction.mnemonic() != Mnemonic::Xor || operands != [Register::RBP; 2] {
            return false;
        }
        while instruction.flow_control() == FlowControl::Next && instruction.next_ip() < return_address {
            let Some(next) = decode(code, instruction.next_ip()) else { return false };
            instruction = next;
        }
        instruction.mnemonic() == Mnemonic::Call && instruction.next_ip() == return_address
    })
}

pub(super) fn decode(code: &mut impl Code, address: u64) -> Option<Instruction> {
    let instruction = Decoder::with_ip(64, code.at(address), address, DecoderOptions::NONE).decode();
    (!instruction.is_invalid()).then_some(instruction)
}

/// Whether `code` has a `syscall` instruction, and not only its bytes inside other instructions.
pub fn has_syscall_instruction(code: &[u8]) -> bool {
    /// A decoder that starts anywhere falls into step within a few instructions.
    const LEAD_BYTES: usize = 128;
    memchr::memmem::find_iter(code, super::SYSCALL_CODE).any(|at| {
        let start = at.saturating_sub(LEAD_BYTES);
        let bytes = &code[start..at + super::SYSCALL_CODE.len()];
        let last = Decoder::with_ip(64, bytes, start as u64, DecoderOptions::NONE).into_iter().last();
        last.is_some_and(|instruction| instruction.mnemonic() == Mnemonic::Syscall)
    })
}
