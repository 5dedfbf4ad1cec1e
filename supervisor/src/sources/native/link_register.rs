//! Finds the caller of a leaf function whose return address is in a register that is not known.
//!
//! `/proc` does not show the link register of a blocked thread, and many wrappers of system calls never save it. But
//! their caller has saved its own return address, beside the frame pointer, and the call there says who the caller is.

use std::ops::Range;

use forkline_tracer::UnwindRegisters;
use forkline_tracer::machine_code::{return_addresses_in, strip_signature};

use super::rule::{Caller, Rule};
use super::unwinder::{Step, Unwinder, Visit};

const MAX_SEARCHED_BYTES: u64 = 16 << 10;
const MAX_RECORDS: usize = 16;

/// Where a record has its return address, and its size.
const RETURN_ADDRESS_AT: u64 = 8;
const RECORD_BYTES: u64 = 16;

/// A frame pointer and a return address, as a prologue saves them.
struct FrameRecord {
    address: u64,
    frame_pointer: u64,
    return_address: u64,
    /// The function that the call before the return address goes to, if the instruction says.
    callee: Option<u64>,
}

/// A caller's frame is small, but may have old records below its own. So a record that names the caller comes first.
pub fn step(unwinder: &mut Unwinder, leaf: &Visit, rule: &Rule, registers: UnwindRegisters) -> Step {
    let records = frame_records(unwinder, leaf.stack_pointer);
    let Some(function) = &leaf.function else { return Step::Lost };
    for record in &records {
        if let Some(caller) = named_caller(unwinder, function, rule, registers, record) {
            return Step::Caller(caller);
        }
        // Only the record at the very bottom of a frame cannot be an old one.
        if record.address == leaf.stack_pointer {
            break;
        }
    }
    records.iter().find_map(|record| callers_caller(unwinder, record)).map_or(Step::Lost, Step::Caller)
}

fn frame_records(unwinder: &mut Unwinder, stack_pointer: u64) -> Vec<FrameRecord> {
    let mut records = Vec::new();
    for address in (stack_pointer..stack_pointer.saturating_add(MAX_SEARCHED_BYTES)).step_by(8) {
        let mut word = |at: u64| unwinder.stack.guessed_word(at, stack_pointer);
        let (Some(frame_pointer), Some(signed)) = (word(address), word(address.wrapping_add(RETURN_ADDRESS_AT))) else {
            break;
        };
        let return_address = strip_signature(signed);
        if let Some(callee) = unwinder.callee_before(return_address) {
            records.push(FrameRecord { address, frame_pointer, return_address, callee });
        }
        if records.len() == MAX_RECORDS {
            break;
        }
    }
    records
}

/// The function that made the record, if it has a call that may be to the leaf and that leads to this very record.
fn named_caller(
    unwinder: &mut Unwinder,
    leaf: &Range<u64>,
    rule: &Rule,
    mut registers: UnwindRegisters,
    record: &FrameRecord,
) -> Option<Caller> {
    let (_, function) = unwinder.rule_at(record.callee?, false)?;
    let calls = return_addresses_in(&mut unwinder.code, function).into_iter();
    let mut calls = Vec::from_iter(calls.filter_map(|address| Some((unwinder.callee_before(address)?, address))));
    // A direct call to the leaf is the best evidence. Otherwise it was reached by a pointer or a tail call.
    calls.sort_by_key(|&(callee, _)| (callee != Some(leaf.start), callee.is_some()));
    registers.set(UnwindRegisters::FRAME_POINTER, Some(record.address));
    calls.into_iter().take(MAX_RECORDS).find_map(|(callee, address)| {
        if callee.is_some_and(|callee| callee != leaf.start && !unwinder.may_tail_call(address)) {
            return None;
        }
        registers.set(UnwindRegisters::LINK?, Some(address));
        let caller = unwinder.apply_inferred(rule, &registers)?;
        let callers = unwinder.sound_walk(caller.registers)?;
        (callers.get(1)?.pc_slot == Some(record.address + RETURN_ADDRESS_AT)).then_some(caller)
    })
}

/// Leaves out the function that made the record. Its caller's frame pointer leads to that caller's own record.
fn callers_caller(unwinder: &mut Unwinder, record: &FrameRecord) -> Option<Caller> {
    let (rule, _) = unwinder.rule_at(record.return_address, true)?;
    let stack_pointer = match rule.frame_base()? {
        (UnwindRegisters::STACK_POINTER, frame_bytes) => {
            let below_record =
                frame_bytes.checked_add(rule.return_slot_offset()?)?.checked_sub(RETURN_ADDRESS_AT as i64)?;
            record.frame_pointer.checked_add_signed(below_record.checked_neg()?)?
        }
        _ => record.address + RECORD_BYTES,
    };
    let mut registers = UnwindRegisters::at(stack_pointer, record.return_address);
    registers.set(UnwindRegisters::FRAME_POINTER, Some(record.frame_pointer));
    unwinder.sound_walk(registers).filter(|_| stack_pointer >= record.address + RECORD_BYTES)?;
    Some(Caller { registers, cfa: stack_pointer, return_slot: Some(record.address + RETURN_ADDRESS_AT) })
}
