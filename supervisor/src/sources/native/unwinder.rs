//! Walks one stack, by the tables of its modules.

use std::ops::Range;
use std::sync::Arc;

use forkline_tracer::UnwindRegisters;
use forkline_tracer::machine_code::CallTarget;
use rustc_hash::FxHashMap;

use super::frame::{NativeFrame, NativeStack};
use super::mappings::{Mapping, Mappings};
use super::memory::{LiveMemory, StackMemory};
use super::module::Module;
use super::modules::Modules;
use super::rule::{Caller, Rule};
use super::unwind_cache::{CallSite, Inferred, Pc};
use super::{frame_base, link_register, past_copy, without_tables};
use crate::sources::process_memory::Process;

const PROGRAM_COUNTER: u16 = UnwindRegisters::PROGRAM_COUNTER;
const STACK_POINTER: u16 = UnwindRegisters::STACK_POINTER;
pub const MAX_FRAMES: usize = 8192;
const MAX_STUBS: usize = 16 << 10;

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
    pub is_signal_frame: bool,
    pub stack_pointer: u64,
    cfa: u64,
    /// Where on the stack `pc` was read from.
    pub pc_slot: Option<u64>,
}

impl Visit<'_> {
    fn is_payload(&self) -> bool {
        self.module.is_some_and(|module| module.is_payload)
    }
}

pub enum Step {
    Caller(Caller),
    Root,
    Lost,
}

impl<'a> Unwinder<'a> {
    pub fn unwind(mut self, registers: UnwindRegisters) -> NativeStack {
        let registers = registers.after_trampoline(&mut self.code).unwrap_or(registers);
        let (mut visits, mut is_whole) = self.walk(registers, false, true);
        if let Some(count) = past_copy::first_unsound_frame(&mut self, &visits, is_whole) {
            visits.truncate(count);
            is_whole = false;
        }
        let shown = visits.iter().enumerate().filter(|(depth, visit)| *depth == 0 || !visit.is_payload());
        let frames = shown.map(|(_, visit)| native_frame(visit)).collect();
        NativeStack { frames, is_whole, outgrew_copy: self.stack.is_outgrown }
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
            return without_tables::step(self, visit, &registers);
        };
        visit.function = rule.function.as_ref().map(|own| pc.in_process(own));
        visit.is_signal_frame = rule.is_signal_frame;
        if rule.is_root() {
            // The restart trampoline marks the parts of itself that cannot be unwound in the same way.
            return if visit.is_payload() { Step::Lost } else { Step::Root };
        }
        if visit.is_payload() && rule.computes_return_slot() {
            return self.step_over_stub(&rule, registers).map_or(Step::Lost, Step::Caller);
        }
        if rule.returns_by_link() && UnwindRegisters::LINK.is_some_and(|link| registers.get(link).is_none()) {
            let is_innermost = may_search && !pc.is_return_address;
            return if is_innermost { link_register::step(self, visit, &rule, registers) } else { Step::Lost };
        }
        if let Some((base, _)) = rule.frame_base().filter(|&(base, _)| registers.get(base).is_none()) {
            let value = frame_base::recover(self, visit, &rule, registers, may_search);
            registers.set(base, value);
        }
        // A walk that may not search is itself the trial of a guess.
        self.apply(&rule, &registers, !may_search).map_or(Step::Lost, Step::Caller)
    }

    /// A call site's stub has no frame, and its return address is in the payload's data.
    fn step_over_stub(&mut self, rule: &Rule, mut registers: UnwindRegisters) -> Option<Caller> {
        let pc = registers.get(PROGRAM_COUNTER)?;
        if let Some(link) = UnwindRegisters::LINK {
            registers.set(link, Some(pc));
        }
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

    pub fn inferred(&mut self, module: &Module, pc: Pc) -> Option<Inferred> {
        module.unwinding()?.inferred(&mut self.code, pc, module.headers.entry)
    }

    /// For a rule that may be wrong: it must lead to a call, or to a signal handler's way back.
    pub fn apply_inferred(&mut self, rule: &Rule, registers: &UnwindRegisters) -> Option<Caller> {
        let caller = self.apply(rule, registers, true)?;
        (rule.is_signal_frame || self.follows_call(caller.registers.get(PROGRAM_COUNTER)?)).then_some(caller)
    }

    /// The caller must be in code, and no deeper in the stack. Only a signal handler may be on another stack.
    fn apply(&mut self, rule: &Rule, registers: &UnwindRegisters, is_guess: bool) -> Option<Caller> {
        let stack_pointer = registers.get(STACK_POINTER)?;
        let caller = rule.apply(registers, &mut |address| {
            if is_guess { self.stack.guessed_word(address, stack_pointer) } else { self.stack.word(address) }
        })?;
        let position = |registers: &UnwindRegisters| registers.get(STACK_POINTER).zip(registers.get(PROGRAM_COUNTER));
        let (caller_stack_pointer, caller_pc) = position(&caller.registers)?;
        let has_moved = position(registers)? != (caller_stack_pointer, caller_pc);
        let is_plausible = rule.is_signal_frame
            || (caller_stack_pointer >= stack_pointer && self.mappings.find(caller_pc.wrapping_sub(1)).is_some());
        (is_plausible && has_moved).then_some(caller)
    }

    /// True also if the code can no longer be read.
    pub fn follows_call(&mut self, return_address: u64) -> bool {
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

    /// The function that the call before `return_address` goes to: `Some(None)` if that depends on registers, and
    /// `None` if there is no call.
    pub fn callee_before(&mut self, return_address: u64) -> Option<Option<u64>> {
        let (pc, module) = self.locate(return_address, true);
        match self.call_site(module?, pc)? {
            CallSite::NoCall => None,
            CallSite::Computed => Some(None),
            CallSite::Direct { target, .. } => Some(Some(target.wrapping_add(pc.bias))),
            CallSite::Slot(slot) => self.code.word(slot.wrapping_add(pc.bias)).map(Some),
        }
    }

    /// False if the call before `return_address` is to a function that makes no tail call.
    pub fn may_tail_call(&mut self, return_address: u64) -> bool {
        let (pc, module) = self.locate(return_address, true);
        let site = module.and_then(|module| self.call_site(module, pc));
        !matches!(site, Some(CallSite::Direct { may_tail_call: false, .. }))
    }

    /// The rule for the instruction at `value` or before it, and the addresses of its function.
    pub fn rule_at(&mut self, value: u64, is_return_address: bool) -> Option<(Arc<Rule>, Range<u64>)> {
        let (pc, module) = self.locate(value, is_return_address);
        let rule = module?.unwinding()?.rule(pc.in_module())?;
        let function = rule.function.as_ref().map(|own| pc.in_process(own))?;
        Some((rule, function))
    }

    /// The frames from a guess at a caller's registers, if they lead to the root by calls that could all be made.
    pub fn sound_walk(&mut self, registers: UnwindRegisters) -> Option<Vec<Visit<'a>>> {
        let (callers, is_whole) = self.walk(registers, true, false);
        (is_whole && callers.windows(2).all(|pair| self.may_have_called(&pair[1], &pair[0]))).then_some(callers)
    }

    /// False if the caller's instruction rules it out.
    pub fn may_have_called(&mut self, caller: &Visit, callee: &Visit) -> bool {
        let is_exempt = caller.is_signal_frame || callee.is_signal_frame || callee.is_payload();
        let Some(module) = caller.module.filter(|_| !is_exempt) else { return true };
        match (self.call_site(module, caller.pc), &callee.function) {
            (Some(CallSite::NoCall), _) => false,
            (Some(CallSite::Direct { target, may_tail_call: false }), Some(function)) => {
                target.wrapping_add(caller.pc.bias) == function.start
            }
            _ => true,
        }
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
