//! Works out a frame's layout from its function's instructions, where unwind tables do not say.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

use iced_x86::{FlowControl, InstructionInfoFactory};

use super::instructions::{Code, decode};
use super::symbolic_state::{SymbolicState, Value};
use super::unwind_registers::UnwindRegisters;

const MAX_STEPS_TO_RETURN: usize = 10_000;
const MAX_STEPS_IN_FUNCTION: usize = 40_000;
const STACK_POINTER: u16 = UnwindRegisters::STACK_POINTER;
/// `mov rax, SYS_rt_sigreturn; syscall`.
const SIGNAL_RETURN_CODE: [u8; 9] = [0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05];
/// The registers of a `ucontext_t` in their order there, and the offset of the first.
const CONTEXT_REGISTERS: [u16; UnwindRegisters::COUNT] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16];
const CONTEXT_REGISTERS_OFFSET: i64 = 40;

/// How to find a frame's caller, in terms of the frame's own registers.
#[derive(Debug)]
pub struct FrameLayout {
    /// The register and the offset whose sum is the canonical frame address.
    pub cfa: (u16, i64),
    /// The caller's registers. Those that are left out and that calls preserve are unchanged.
    pub registers: Vec<(u16, Value)>,
    /// Whether the caller was interrupted by a signal, and so made no call.
    pub is_signal_frame: bool,
}

impl FrameLayout {
    /// That of code which keeps a frame pointer.
    pub fn with_frame_pointer() -> Self {
        let base = UnwindRegisters::FRAME_POINTER;
        let lost = UnwindRegisters::PRESERVED.into_iter().filter(|&number| number != base);
        let mut registers =
            vec![(base, Value::Loaded(base, 0)), (UnwindRegisters::PROGRAM_COUNTER, Value::Loaded(base, 8))];
        registers.extend(lost.map(|number| (number, Value::Unknown)));
        Self { cfa: (base, 16), registers, is_signal_frame: false }
    }

    /// Follows the code from `pc` to a return. `None` if there is no way to one that keeps track of the stack pointer.
    pub fn from_code(code: &mut impl Code, pc: u64, is_after_call: bool) -> Option<Self> {
        if code.at(pc).starts_with(&SIGNAL_RETURN_CODE) {
            return Some(Self::of_signal_frame());
        }
        let (mut factory, mut seen) = (InstructionInfoFactory::new(), HashSet::new());
        let mut paths = VecDeque::from([(pc, SymbolicState::new(is_after_call))]);
        while let Some((mut address, mut state)) = paths.pop_back() {
            while seen.len() < MAX_STEPS_TO_RETURN && seen.insert((address, state.get(STACK_POINTER))) {
                let Some(instruction) = decode(code, address) else { break };
                let (next, target) = (instruction.next_ip(), instruction.near_branch_target());
                address = match instruction.flow_control() {
                    FlowControl::UnconditionalBranch => target,
                    // The epilogue tends to come last, so the higher address is tried first.
                    FlowControl::ConditionalBranch => {
                        paths.push_back((next.min(target), state.clone()));
                        next.max(target)
                    }
                    // A jump through a table may stay in the function. One through a global pointer is a tail call.
                    FlowControl::IndirectBranch if !instruction.is_ip_rel_memory_operand() => break,
                    FlowControl::Return | FlowControl::IndirectBranch => match Self::at_return(&state) {
                        Some(layout) => return Some(layout),
                        None => break,
                    },
                    _ if !state.execute(&instruction, &mut factory) => break,
                    // The call may never return, so the paths with fewer calls go first.
                    FlowControl::Call | FlowControl::IndirectCall => {
                        paths.push_front((next, state));
                        break;
                    }
                    _ => next,
                };
            }
        }
        None
    }

    fn of_signal_frame() -> Self {
        let slots = (0..).map(|index| Value::Loaded(STACK_POINTER, CONTEXT_REGISTERS_OFFSET + 8 * index));
        let registers = CONTEXT_REGISTERS.into_iter().zip(slots).collect();
        Self { cfa: (STACK_POINTER, 0), registers, is_signal_frame: true }
    }

    fn at_return(state: &SymbolicState) -> Option<Self> {
        let Value::Sum(base, offset) = state.get(STACK_POINTER) else { return None };
        let cfa_offset = offset.checked_add(8)?;
        // A path that runs on past a call that never returns ends in the next function's return, with the stack as it
        // was at that call. A function that makes a call has moved the stack pointer, if only to align it.
        if let Value::Sum(call_base, call_offset) = state.highest_call()
            && call_base == base
            && call_offset >= offset
        {
            return None;
        }
        let mut registers = vec![(UnwindRegisters::PROGRAM_COUNTER, state.load(Value::Sum(base, offset)))];
        registers.extend(UnwindRegisters::PRESERVED.map(|number| (number, state.get(number))));
        Some(Self { cfa: (base, cfa_offset), registers, is_signal_frame: false })
    }
}

/// The distance from the stack pointer up to the canonical frame address at `pc`, found by following `function` from
/// its start. `None` if that may vary from call to call, as with `alloca`.
pub fn fixed_frame_bytes(code: &mut impl Code, function: Range<u64>, pc: u64) -> Option<u64> {
    let (mut factory, mut offsets) = (InstructionInfoFactory::new(), HashMap::new());
    let mut offset_at_jump_table = None;
    let mut paths = vec![(function.start, SymbolicState::new(false))];
    while let Some((mut address, mut state)) = paths.pop() {
        while function.contains(&address) {
            let Value::Sum(STACK_POINTER, offset) = state.get(STACK_POINTER) else { return None };
            match offsets.entry(address) {
                Entry::Occupied(known) if *known.get() == offset => break,
                Entry::Occupied(_) => return None,
                Entry::Vacant(unknown) => unknown.insert(offset),
            };
            let instruction = decode(code, address).filter(|_| offsets.len() < MAX_STEPS_IN_FUNCTION)?;
            address = match instruction.flow_control() {
                FlowControl::UnconditionalBranch => instruction.near_branch_target(),
                FlowControl::ConditionalBranch => {
                    paths.push((instruction.near_branch_target(), state.clone()));
                    instruction.next_ip()
                }
                FlowControl::IndirectBranch if offset != 0 => {
                    offset_at_jump_table = Some(offset);
                    break;
                }
                FlowControl::Return | FlowControl::IndirectBranch => break,
                _ if state.execute(&instruction, &mut factory) => instruction.next_ip(),
                _ => break,
            };
            // A call that never returns may be the function's last instruction.
            if address == pc && pc == function.end {
                offsets.insert(pc, offset);
            }
        }
    }
    let offset = offsets.get(&pc).copied().or(offset_at_jump_table)?;
    u64::try_from(8_i64.checked_sub(offset)?).ok()
}
