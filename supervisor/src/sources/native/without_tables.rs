//! Unwinds a frame that no table covers: by following its instructions to a return, or by its frame pointer.

use std::sync::LazyLock;

use forkline_tracer::UnwindRegisters;
use forkline_tracer::machine_code::FrameLayout;

use super::module::Module;
use super::rule::{Caller, Rule};
use super::unwind_cache::{Inferred, Pc};
use super::unwinder::{Step, Unwinder, Visit};

/// A frame pointer that is further than this from the stack pointer is taken for some other value.
const MAX_FRAME_BYTES: u64 = 1 << 20;
/// How many words may lie between a function that never returns and its return address into the root.
const MAX_WORDS_TO_ROOT: u64 = 8;
/// How much code may lie between `clone`'s system call and the root of the new thread.
const MAX_BYTES_TO_ROOT: u64 = 16;

static BY_FRAME_POINTER: LazyLock<Rule> = LazyLock::new(|| Rule::from_layout(FrameLayout::with_frame_pointer()));

pub fn step(unwinder: &mut Unwinder, visit: &mut Visit, registers: &UnwindRegisters) -> Step {
    let pc = visit.pc;
    let Some(module) = visit.module else {
        // A JIT nearly always keeps frame pointers. Its code changes, so nothing about it is cached.
        let caller = by_frame_pointer(unwinder, registers).or_else(|| {
            unwinder.mappings.find(pc.value)?;
            let layout = FrameLayout::from_code(&mut unwinder.code, pc.value, pc.is_return_address)?;
            visit.is_signal_frame = layout.is_signal_frame;
            unwinder.apply_inferred(&Rule::from_layout(layout), registers)
        });
        return caller.map_or(Step::Lost, Step::Caller);
    };
    match unwinder.inferred(module, pc) {
        Some(Inferred::Root) => return Step::Root,
        Some(Inferred::Rule(rule)) => {
            visit.is_signal_frame = rule.is_signal_frame;
            if let Some(caller) = unwinder.apply_inferred(&rule, registers) {
                return Step::Caller(caller);
            }
        }
        Some(Inferred::Nothing) | None => {}
    }
    if is_new_thread(module, pc) {
        return Step::Root;
    }
    let caller = root_close_by(unwinder, visit).or_else(|| by_frame_pointer(unwinder, registers));
    caller.map_or(Step::Lost, Step::Caller)
}

/// glibc's `clone` has no tables from its system call to the new thread's root, which follows. Both threads run those
/// instructions, and the new one is the one that has no return address.
fn is_new_thread(module: &Module, pc: Pc) -> bool {
    let Some(mut tables) = module.unwinding().filter(|_| !pc.is_return_address) else { return false };
    let next_rule = (1..=MAX_BYTES_TO_ROOT).find_map(|ahead| tables.rule(pc.in_module().wrapping_add(ahead)));
    next_rule.is_some_and(|rule| rule.is_root())
}

/// For a function that has no tables and never returns, like those from which musl calls `main` and threads.
fn root_close_by(unwinder: &mut Unwinder, visit: &Visit) -> Option<Caller> {
    let slots = (0..MAX_WORDS_TO_ROOT).filter_map(|index| visit.stack_pointer.checked_add(8 * index));
    let (slot, value) = slots
        .map_while(|slot| Some((slot, unwinder.stack.guessed_word(slot, visit.stack_pointer)?)))
        .find(|&(_, value)| unwinder.mappings.find(value).is_some())?;
    let (pc, module) = unwinder.locate(value, true);
    let module = module?;
    // The module's lock is released here, since `inferred` takes it again.
    let rule = module.unwinding()?.rule(pc.in_module());
    let is_root = match rule {
        Some(rule) => rule.is_root(),
        None => matches!(unwinder.inferred(module, pc), Some(Inferred::Root)),
    };
    let cfa = slot.checked_add(8)?;
    if !is_root || !unwinder.follows_call(value) {
        return None;
    }
    Some(Caller { registers: UnwindRegisters::at(cfa, value), cfa, return_slot: Some(slot) })
}

fn by_frame_pointer(unwinder: &mut Unwinder, registers: &UnwindRegisters) -> Option<Caller> {
    let frame_pointer = registers.get(UnwindRegisters::FRAME_POINTER)?;
    let distance = frame_pointer.checked_sub(registers.get(UnwindRegisters::STACK_POINTER)?)?;
    if distance > MAX_FRAME_BYTES || !frame_pointer.is_multiple_of(8) {
        return None;
    }
    unwinder.apply_inferred(&BY_FRAME_POINTER, registers)
}
