//! Recovers the register that a frame is addressed by, where no inner frame has saved it.
//!
//! `/proc` gives only the stack pointer and the program counter of a blocked thread, and code that is built with frame
//! pointers has tables that need the frame pointer.

use forkline_tracer::UnwindRegisters;
use forkline_tracer::machine_code::strip_signature;

use super::rule::Rule;
use super::unwinder::{Unwinder, Visit};

const MAX_SEARCHED_BYTES: u64 = 256 << 10;
const MAX_TRIAL_WALKS: usize = 32;
/// The stack's alignment at a call.
const FRAME_ALIGNMENT: u64 = 16;

/// How a call bears on one function.
#[derive(PartialEq, Eq)]
enum Call {
    ToIt,
    Elsewhere,
    Computed,
}

pub fn recover(
    unwinder: &mut Unwinder,
    visit: &Visit,
    rule: &Rule,
    mut registers: UnwindRegisters,
    may_search: bool,
) -> Option<u64> {
    let (base, offset) = rule.frame_base()?;
    let stack_pointer = registers.get(UnwindRegisters::STACK_POINTER)?;
    let frame_bytes = visit.module?.unwinding()?.frame_bytes(&mut unwinder.code, visit.pc, rule);
    if let Some(cfa) = frame_bytes.and_then(|bytes| stack_pointer.checked_add(bytes)) {
        registers.set(base, cfa.checked_add_signed(offset.checked_neg()?));
        if unwinder.apply_inferred(rule, &registers).is_some() {
            return registers.get(base);
        }
    }
    if may_search { search(unwinder, visit, rule, registers) } else { None }
}

/// For a frame whose size varies. Its unused parts hold old return addresses, so a place for its end is taken only if
/// the stack unwinds from there to the root, and no other place could be meant.
fn search(unwinder: &mut Unwinder, visit: &Visit, rule: &Rule, mut registers: UnwindRegisters) -> Option<u64> {
    let (base, offset) = rule.frame_base()?;
    let function_start = visit.function.as_ref()?.start;
    let stack_pointer = registers.get(UnwindRegisters::STACK_POINTER)?;
    let return_slot = rule.return_slot_offset()?;
    let first =
        stack_pointer.checked_add_signed(return_slot.checked_neg()?)?.checked_next_multiple_of(FRAME_ALIGNMENT)?;
    let (mut trials, mut is_ambiguous) = (0, false);
    for cfa in (first..first.checked_add(MAX_SEARCHED_BYTES)?).step_by(FRAME_ALIGNMENT as usize) {
        let return_address = unwinder.stack.guessed_word(cfa.checked_add_signed(return_slot)?, stack_pointer)?;
        let Some(call) = classify(unwinder, strip_signature(return_address), function_start) else { continue };
        registers.set(base, cfa.checked_add_signed(offset.checked_neg()?));
        let Some(caller) = unwinder.apply_inferred(rule, &registers) else { continue };
        if call != Call::ToIt && (is_ambiguous || trials >= MAX_TRIAL_WALKS / 2) {
            is_ambiguous = true;
            continue;
        }
        trials += 1;
        if trials > MAX_TRIAL_WALKS {
            return None;
        }
        let Some(callers) = unwinder.sound_walk(caller.registers) else { continue };
        // Old frames may lead up to this function's true return address, and so seem to have been called from there.
        let (mut is_stale, mut has_computed_call) = (false, false);
        for (index, pair) in callers.windows(2).enumerate() {
            let is_this_function = pair[0].function == visit.function;
            match classify(unwinder, pair[1].pc.value, function_start) {
                Some(Call::ToIt) => is_stale |= !is_this_function,
                Some(Call::Computed) => has_computed_call |= index + 2 < callers.len(),
                _ => {}
            }
        }
        match call {
            _ if is_stale => {}
            Call::ToIt => return registers.get(base),
            Call::Computed if !has_computed_call => return registers.get(base),
            // The function may have been reached from here through a pointer or by a tail call.
            Call::Computed | Call::Elsewhere => is_ambiguous = true,
        }
    }
    None
}

/// `None` if the word is no return address.
fn classify(unwinder: &mut Unwinder, return_address: u64, function_start: u64) -> Option<Call> {
    Some(match unwinder.callee_before(return_address)? {
        None => Call::Computed,
        Some(target) if target == function_start => Call::ToIt,
        Some(_) => Call::Elsewhere,
    })
}
