//! Walks one stack.
//!
//! A frame is unwound by its module's tables. Code that they leave out is unwound by following its instructions to a
//! return, or else by its frame pointer.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use forkline_tracer::UnwindRegisters;
use forkline_tracer::machine_code::{CallTarget, FrameLayout};
use rustc_hash::FxHashMap;

use super::frame::{NativeFrame, NativeStack};
use super::frame_base;
use super::mappings::{Mapping, Mappings};
use super::memory::{LiveMemory, Process, StackMemory};
use super::module::Module;
use super::modules::Modules;
use super::rule::{Caller, Rule};
use super::unwind_cache::{CallSite, Inferred, Pc};

const PROGRAM_COUNTER: u16 = UnwindRegisters::PROGRAM_COUNTER;
const STACK_POINTER: u16 = UnwindRegisters::STACK_POINTER;
const MAX_FRAMES: usize = 8192;
const MAX_STUBS: usize = 16 << 10;
/// A frame pointer that is further than this from the stack pointer is taken for some other value.
const MAX_FRAME_BYTES: u64 = 1 << 20;
/// How many words may lie between a function that never returns and its return address into the root.
const MAX_WORDS_TO_ROOT: u64 = 8;
/// How many of the outermost return addresses in a copy must still be in place, if the copy has many more.
const CHECKED_RETURN_ADDRESSES: usize = 3;

static BY_FRAME_POINTER: LazyLock<Rule> = LazyLock::new(|| Rule::from_layout(FrameLayout::with_frame_pointer()));

pub struct Unwinder<'a> {
    pub process: Process,
    pub is_frozen: bool,
    pub mappings: &'a Mappings,
    pub modules: &'a mut Modules,
    pub stub_returns: &'a mut FxHashMap<u64, u64>,
    pub stack: StackMemory<'a>,
    pub code: LiveMemory,
}

/// A frame, as far as the walk needs to know it.
pub struct Visit<'a> {
    pub pc: Pc,
    pub module: Option<&'a Arc<Module>>,
    /// The function's addresses in the process, if the tables have them.
    pub function: Option<Range<u64>>,
    is_signal_frame: bool,
    stack_pointer: u64,
    cfa: u64,
    /// Where on the stack `pc` was read from.
    pc_slot: Option<u64>,
}

impl Visit<'_> {
    fn is_payload(&self) -> bool {
        self.module.is_some_and(|module| module.is_payload)
    }
}

enum Step {
    Caller(Caller),
    Root,
    Lost,
}

impl<'a> Unwinder<'a> {
    pub fn unwind(mut self, registers: UnwindRegisters) -> NativeStack {
        let registers = registers.after_trampoline(&mut self.code).unwrap_or(registers);
        let (mut visits, mut is_whole) = self.walk(registers, false, true);
        if let Some(first_live) =
            visits.iter().position(|visit| visit.pc_slot.is_some_and(|slot| self.stack.is_past_copy(slot)))
        {
            let has_ended = is_whole || visits.len() == MAX_FRAMES;
            let is_sound = has_ended
                && self.is_still_in_place(&visits[1..first_live])
                && visits[first_live - 1..].windows(2).all(|pair| self.may_have_called(&pair[1], &pair[0]));
            if !is_sound {
                visits.truncate(first_live);
                is_whole = false;
            }
        }
        let shown = visits.iter().enumerate().filter(|(depth, visit)| *depth == 0 || !visit.is_payload());
        NativeStack { frames: shown.map(|(_, visit)| native_frame(visit)).collect(), is_whole }
    }

    /// Returns the frames, and whether the last is the root. `may_search` allows [`frame_base::search`].
    pub fn walk(
        &mut self,
        mut registers: UnwindRegisters,
        mut is_return_address: bool,
        may_search: bool,
    ) -> (Vec<Visit<'a>>, bool) {
        let (mut visits, mut pc_slot) = (Vec::with_capacity(64), None);
        while let (Some(value), Some(stack_pointer)) = (registers.get(PROGRAM_COUNTER), registers.get(STACK_POINTER))
            && visits.len() < MAX_FRAMES
        {
            let (pc, module) = self.locate(value, is_return_address);
            let mut visit = Visit {
                pc,
                module,
                function: None,
                is_signal_frame: false,
                stack_pointer,
                cfa: stack_pointer,
                pc_slot,
            };
            let caller = match self.step(&mut visit, registers, may_search) {
                Step::Caller(caller) => caller,
                end => {
                    visits.push(visit);
                    return (visits, matches!(end, Step::Root));
                }
            };
            visit.cfa = caller.cfa.max(stack_pointer);
            (registers, is_return_address, pc_slot) = (caller.registers, !visit.is_signal_frame, caller.return_slot);
            visits.push(visit);
        }
        (visits, false)
    }

    /// Reads the module's tables if this is its first frame.
    pub fn locate(&mut self, value: u64, is_return_address: bool) -> (Pc, Option<&'a Arc<Module>>) {
        let mapping = self.mappings.find(value.wrapping_sub(is_return_address.into()));
        if let Some(Mapping { module: Some(module), region, .. }) = mapping
            && !module.is_read()
        {
            self.modules.read(module, self.process, self.is_frozen, region);
        }
        let pc = Pc { value, bias: mapping.map_or(0, |mapping| mapping.bias), is_return_address };
        (pc, mapping.and_then(|mapping| mapping.module.as_ref()))
    }

    fn step(&mut self, visit: &mut Visit<'a>, mut registers: UnwindRegisters, may_search: bool) -> Step {
        let pc = visit.pc;
        let Some(rule) = visit.module.and_then(|module| module.unwinding()?.rule(pc.in_module())) else {
            return self.step_without_tables(visit, &registers);
        };
        visit.function =
            rule.function.as_ref().map(|own| own.start.wrapping_add(pc.bias)..own.end.wrapping_add(pc.bias));
        visit.is_signal_frame = rule.is_signal_frame;
        if rule.is_root() {
            // The restart trampoline marks the parts of itself that cannot be unwound in the same way.
            return if visit.is_payload() { Step::Lost } else { Step::Root };
        }
        if visit.is_payload() && rule.computes_return_slot() {
            return self.step_over_stub(&rule, registers).map_or(Step::Lost, Step::Caller);
        }
        if let Some((base, _)) = rule.frame_base().filter(|&(base, _)| registers.get(base).is_none()) {
            let value = frame_base::recover(self, visit, &rule, registers, may_search);
            registers.set(base, value);
        }
        self.apply(&rule, &registers).map_or(Step::Lost, Step::Caller)
    }

    /// A call site's stub has no frame, and its return address is in the payload's data.
    fn step_over_stub(&mut self, rule: &Rule, mut registers: UnwindRegisters) -> Option<Caller> {
        let pc = registers.get(PROGRAM_COUNTER)?;
        let return_address = match self.stub_returns.get(&pc) {
            Some(&known) => known,
            None => rule.apply(&registers, &mut |address| self.code.word(address))?.registers.get(PROGRAM_COUNTER)?,
        };
        self.mappings.find(return_address)?;
        if self.stub_returns.len() < MAX_STUBS {
            self.stub_returns.insert(pc, return_address);
        }
        registers.set(PROGRAM_COUNTER, Some(return_address));
        Some(Caller { cfa: registers.get(STACK_POINTER)?, registers, return_slot: None })
    }

    fn step_without_tables(&mut self, visit: &mut Visit<'a>, registers: &UnwindRegisters) -> Step {
        let pc = visit.pc;
        let Some(module) = visit.module else {
            // A JIT nearly always keeps frame pointers. Its code changes, so nothing about it is cached.
            let caller = self.by_frame_pointer(registers).or_else(|| {
                self.mappings.find(pc.value)?;
                let layout = FrameLayout::from_code(&mut self.code, pc.value, pc.is_return_address)?;
                visit.is_signal_frame = layout.is_signal_frame;
                self.apply_inferred(&Rule::from_layout(layout), registers)
            });
            return caller.map_or(Step::Lost, Step::Caller);
        };
        match self.inferred(module, pc) {
            Some(Inferred::Root) => return Step::Root,
            Some(Inferred::Rule(rule)) => {
                visit.is_signal_frame = rule.is_signal_frame;
                if let Some(caller) = self.apply_inferred(&rule, registers) {
                    return Step::Caller(caller);
                }
            }
            Some(Inferred::Nothing) | None => {}
        }
        let caller = self.root_close_by(visit).or_else(|| self.by_frame_pointer(registers));
        caller.map_or(Step::Lost, Step::Caller)
    }

    fn inferred(&mut self, module: &Module, pc: Pc) -> Option<Inferred> {
        module.unwinding()?.inferred(&mut self.code, pc, module.headers.entry)
    }

    /// For a function that has no tables and never returns, like those from which musl calls `main` and threads.
    fn root_close_by(&mut self, visit: &Visit) -> Option<Caller> {
        let slots = (0..MAX_WORDS_TO_ROOT).filter_map(|index| visit.stack_pointer.checked_add(8 * index));
        let (slot, value) = slots
            .map_while(|slot| Some((slot, self.stack.word(slot)?)))
            .find(|&(_, value)| self.mappings.find(value).is_some())?;
        let (pc, module) = self.locate(value, true);
        let rule = module?.unwinding()?.rule(pc.in_module());
        let is_root = rule.map_or_else(
            || matches!(module.and_then(|module| self.inferred(module, pc)), Some(Inferred::Root)),
            |rule| rule.is_root(),
        );
        let cfa = slot.checked_add(8).filter(|_| is_root && self.follows_call(value))?;
        Some(Caller { registers: UnwindRegisters::at(cfa, value), cfa, return_slot: Some(slot) })
    }

    fn by_frame_pointer(&mut self, registers: &UnwindRegisters) -> Option<Caller> {
        let frame_pointer = registers.get(UnwindRegisters::FRAME_POINTER)?;
        let distance = frame_pointer.checked_sub(registers.get(STACK_POINTER)?)?;
        if distance > MAX_FRAME_BYTES || !frame_pointer.is_multiple_of(8) {
            return None;
        }
        self.apply_inferred(&BY_FRAME_POINTER, registers)
    }

    /// For a rule that may be wrong: it must lead to a call, or to a signal handler's way back.
    pub fn apply_inferred(&mut self, rule: &Rule, registers: &UnwindRegisters) -> Option<Caller> {
        let caller = self.apply(rule, registers)?;
        (rule.is_signal_frame || self.follows_call(caller.registers.get(PROGRAM_COUNTER)?)).then_some(caller)
    }

    /// The caller must be in code, and no deeper in the stack. Only a signal handler may be on another stack.
    fn apply(&mut self, rule: &Rule, registers: &UnwindRegisters) -> Option<Caller> {
        let caller = rule.apply(registers, &mut |address| self.stack.word(address))?;
        let position = |registers: &UnwindRegisters| registers.get(STACK_POINTER).zip(registers.get(PROGRAM_COUNTER));
        let (from, to) = (position(registers)?, position(&caller.registers)?);
        let is_plausible = rule.is_signal_frame || to.0 >= from.0 && self.mappings.find(to.1.wrapping_sub(1)).is_some();
        (is_plausible && to != from).then_some(caller)
    }

    /// True also if the code can no longer be read.
    fn follows_call(&mut self, return_address: u64) -> bool {
        let (pc, module) = self.locate(return_address, true);
        let Some(module) = module else {
            return self.code.if_readable(|code| CallTarget::before(code, return_address)) != Some(None);
        };
        self.call_site(module, pc) != Some(CallSite::NoCall) || self.is_signal_return(module, pc)
    }

    fn is_signal_return(&mut self, module: &Module, pc: Pc) -> bool {
        match module.unwinding().and_then(|mut cache| cache.rule(pc.in_module())) {
            Some(rule) => rule.is_signal_frame,
            None => matches!(self.inferred(module, pc), Some(Inferred::Rule(rule)) if rule.is_signal_frame),
        }
    }

    pub fn call_site(&mut self, module: &Module, pc: Pc) -> Option<CallSite> {
        module.unwinding()?.call_site(&mut self.code, pc)
    }

    /// False if the caller's instruction rules it out.
    pub fn may_have_called(&mut self, caller: &Visit, callee: &Visit) -> bool {
        let is_exempt = caller.is_signal_frame || callee.is_signal_frame || callee.is_payload();
        let Some(module) = caller.module.filter(|_| !is_exempt) else { return true };
        match (self.call_site(module, caller.pc), &callee.function) {
            (Some(CallSite::NoCall), _) => false,
            (Some(CallSite::Direct { target, may_jump_on: false }), Some(function)) => {
                target.wrapping_add(caller.pc.bias) == function.start
            }
            _ => true,
        }
    }

    /// Whether the outermost of the callers that were found in the copy are in the live stack too.
    fn is_still_in_place(&mut self, callers: &[Visit]) -> bool {
        let count = if callers.len() > 2 * CHECKED_RETURN_ADDRESSES { CHECKED_RETURN_ADDRESSES } else { 1 };
        let on_stack = callers.iter().rev().filter_map(|visit| Some((visit, visit.pc_slot?)));
        on_stack.take(count).all(|(visit, slot)| {
            // A function with a large frame may have gone on to another of its calls.
            let is_in_function = |pc: u64| visit.function.as_ref().is_some_and(|function| function.contains(&pc));
            self.stack.live.word(slot).is_some_and(|pc| pc == visit.pc.value || is_in_function(pc))
        })
    }
}

fn native_frame(visit: &Visit) -> NativeFrame {
    // A handler returns to the very start of the code that ends it.
    let pc = Pc { is_return_address: visit.pc.is_return_address && !visit.is_signal_frame, ..visit.pc };
    let function_start = visit.function.as_ref().map(|function| function.start.wrapping_sub(pc.bias));
    NativeFrame {
        pc: pc.value,
        stack_pointer: visit.stack_pointer,
        cfa: visit.cfa,
        module: visit.module.cloned(),
        address: pc.in_module(),
        function_start,
        perf_map: None,
    }
}
