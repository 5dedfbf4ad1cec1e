//! Works out a frame's layout from its function's instructions, where unwind tables do not say.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

use super::code::{Code, Flow};
use super::cpu::Instruction;
use super::cpu::dwarf::{self, FRAME_POINTER, PRESERVED, PROGRAM_COUNTER, STACK_POINTER};
use super::symbolic_state::{SymbolicState, Value};

const MAX_STEPS_TO_RETURN: usize = 10_000;
const MAX_STEPS_IN_FUNCTION: usize = 40_000;
const MAX_SWEPT_BYTES: u64 = 64 << 10;
/// What a call takes of the stack.
const PUSHED_BYTES: i64 = if dwarf::LINK.is_some() { 0 } else { 8 };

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
        let base = FRAME_POINTER;
        let lost = PRESERVED.into_iter().filter(|&number| number != base);
        let mut registers = vec![(base, Value::Loaded(base, 0)), (PROGRAM_COUNTER, Value::Loaded(base, 8))];
        registers.extend(lost.map(|number| (number, Value::Unknown)));
        Self { cfa: (base, 16), registers, is_signal_frame: false }
    }

    /// Follows the code from `pc` to a return. `None` if there is no way to one that keeps track of the stack pointer.
    pub fn from_code(code: &mut impl Code, pc: u64, is_after_call: bool) -> Option<Self> {
        if code.at(pc).starts_with(dwarf::SIGNAL_RETURN_CODE) {
            return Some(Self::of_signal_frame());
        }
        let mut seen = HashSet::new();
        let mut paths = VecDeque::from([(pc, SymbolicState::new(STACK_POINTER, is_after_call))]);
        while let Some((mut address, mut state)) = paths.pop_back() {
            while seen.len() < MAX_STEPS_TO_RETURN && seen.insert((address, state.get(STACK_POINTER))) {
                let Some(instruction) = Instruction::at(code, address) else { break };
                let next = instruction.end();
                address = match instruction.flow() {
                    Flow::Next => {
                        instruction.execute(&mut state);
                        next
                    }
                    Flow::Jump(target) => target,
                    // The epilogue tends to come last, so the higher address is tried first.
                    Flow::Branch(target) => {
                        paths.push_back((next.min(target), state.clone()));
                        next.max(target)
                    }
                    Flow::Return | Flow::JumpThroughSlot => match Self::at_return(&state) {
                        Some(layout) => return Some(layout),
                        None => break,
                    },
                    // The call may never return, so the paths with fewer calls go first.
                    Flow::Call => {
                        state.call(&PRESERVED);
                        paths.push_front((next, state));
                        break;
                    }
                    Flow::ComputedJump | Flow::Trap => break,
                };
            }
        }
        None
    }

    fn of_signal_frame() -> Self {
        let slots = (0..).map(|index| Value::Loaded(STACK_POINTER, dwarf::CONTEXT_REGISTERS_OFFSET + 8 * index));
        let registers = dwarf::CONTEXT_REGISTERS.into_iter().zip(slots).collect();
        Self { cfa: (STACK_POINTER, 0), registers, is_signal_frame: true }
    }

    fn at_return(state: &SymbolicState) -> Option<Self> {
        let Value::Sum(base, offset) = state.get(STACK_POINTER) else { return None };
        let cfa_offset = offset.checked_add(PUSHED_BYTES)?;
        // A path that runs on past a call that never returns ends in the next function's return, with the stack as it
        // was at that call. A function that makes a call has moved the stack pointer, if only to align it.
        if let Value::Sum(call_base, call_offset) = state.highest_call()
            && call_base == base
            && call_offset >= offset
        {
            return None;
        }
        let return_address = dwarf::LINK.map_or(state.load(Value::Sum(base, offset)), |link| state.get(link));
        let mut registers = vec![(PROGRAM_COUNTER, return_address)];
        registers.extend(PRESERVED.map(|number| (number, state.get(number))));
        Some(Self { cfa: (base, cfa_offset), registers, is_signal_frame: false })
    }
}

/// The distance from the stack pointer up to the canonical frame address at `pc`, found by following `function` from
/// its start. `None` if that may vary from call to call, as with `alloca`.
pub fn fixed_frame_bytes(code: &mut impl Code, function: Range<u64>, pc: u64) -> Option<u64> {
    let mut offsets = HashMap::new();
    let mut offset_at_jump_table = None;
    let mut paths = vec![(function.start, SymbolicState::new(STACK_POINTER, false))];
    while let Some((mut address, mut state)) = paths.pop() {
        while function.contains(&address) {
            let Value::Sum(STACK_POINTER, offset) = state.get(STACK_POINTER) else { return None };
            match offsets.entry(address) {
                Entry::Occupied(known) if *known.get() == offset => break,
                Entry::Occupied(_) => return None,
                Entry::Vacant(unknown) => unknown.insert(offset),
            };
            let instruction = Instruction::at(code, address).filter(|_| offsets.len() < MAX_STEPS_IN_FUNCTION)?;
            address = instruction.end();
            match instruction.flow() {
                Flow::Next => instruction.execute(&mut state),
                Flow::Call => state.call(&PRESERVED),
                Flow::Jump(target) => address = target,
                Flow::Branch(target) => paths.push((target, state.clone())),
                Flow::ComputedJump | Flow::JumpThroughSlot if offset != 0 => {
                    offset_at_jump_table = Some(offset);
                    break;
                }
                Flow::Return | Flow::ComputedJump | Flow::JumpThroughSlot | Flow::Trap => break,
            }
            // A call that never returns may be the function's last instruction.
            if address == pc && pc == function.end {
                offsets.insert(pc, offset);
            }
        }
    }
    let offset = offsets.get(&pc).copied().or(offset_at_jump_table)?;
    u64::try_from(PUSHED_BYTES.checked_sub(offset)?).ok()
}

/// False only if the function has no jump that could leave it, as a tail call does.
pub fn may_jump_out(code: &mut impl Code, function: Range<u64>) -> bool {
    let Some(flows) = sweep(code, &function) else { return true };
    flows.into_iter().any(|(flow, _)| match flow {
        Flow::ComputedJump | Flow::JumpThroughSlot => true,
        Flow::Jump(target) | Flow::Branch(target) => !function.contains(&target),
        _ => false,
    })
}

/// The addresses to which the function's calls return.
pub fn return_addresses_in(code: &mut impl Code, function: Range<u64>) -> Vec<u64> {
    let flows = sweep(code, &function).unwrap_or_default();
    flows.into_iter().filter(|&(flow, _)| flow == Flow::Call).map(|(_, end)| end).collect()
}

/// The flow and the end of each instruction. `None` if the function is long, or is not all instructions.
fn sweep(code: &mut impl Code, function: &Range<u64>) -> Option<Vec<(Flow, u64)>> {
    let (mut address, mut flows) = (function.start, Vec::new());
    while address < function.end {
        let instruction = Instruction::at(code, address).filter(|_| address - function.start <= MAX_SWEPT_BYTES)?;
        address = Some(instruction.end()).filter(|&end| end > address)?;
        flows.push((instruction.flow(), address));
    }
    Some(flows)
}
