//! What has been worked out about the addresses of one module's code.

use std::ops::Range;
use std::sync::Arc;

use forkline_tracer::machine_code::{CallTarget, FrameLayout, fixed_frame_bytes, is_outermost_call, may_jump_out};
use rustc_hash::FxHashMap;

use super::cfi::UnwindTables;
use super::memory::LiveMemory;
use super::rule::Rule;

/// A map that grows past this is emptied.
const MAX_ENTRIES: usize = 32 << 10;
const ROUGH_ENTRY_BYTES: usize = 256;
/// An entry point makes its calls within this many bytes.
const ENTRY_CODE_BYTES: u64 = 128;

/// An address in a module, as one process has it.
#[derive(Clone, Copy)]
pub struct Pc {
    pub value: u64,
    pub bias: u64,
    pub is_return_address: bool,
}

impl Pc {
    /// The module's own address for the instruction. A call may be the last one of its function.
    pub fn in_module(self) -> u64 {
        self.value.wrapping_sub(self.bias).wrapping_sub(self.is_return_address.into())
    }

    /// Where the process has these addresses of the module's.
    pub fn in_process(self, own: &Range<u64>) -> Range<u64> {
        own.start.wrapping_add(self.bias)..own.end.wrapping_add(self.bias)
    }
}

/// What the instructions say of a frame that the tables do not cover.
#[derive(Clone)]
pub enum Inferred {
    Rule(Arc<Rule>),
    Root,
    Nothing,
}

/// The call before a return address. Its addresses are the module's own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallSite {
    NoCall,
    Direct { target: u64, may_tail_call: bool },
    Slot(u64),
    Computed,
}

/// The answers that need a module's code read it from the process, and are `None` if that is gone.
#[derive(Default)]
pub struct UnwindCache {
    tables: UnwindTables,
    rules: FxHashMap<u64, Option<Arc<Rule>>>,
    inferred: FxHashMap<u64, Inferred>,
    call_sites: FxHashMap<u64, CallSite>,
    frame_bytes: FxHashMap<u64, Option<u64>>,
}

impl UnwindCache {
    pub fn new(tables: UnwindTables) -> Self {
        Self { tables, ..Self::default() }
    }

    pub fn bytes(&self) -> usize {
        self.tables.bytes() + (self.rules.len() + self.inferred.len()) * ROUGH_ENTRY_BYTES
    }

    pub fn rule(&mut self, address: u64) -> Option<Arc<Rule>> {
        cached(&mut self.rules, address, || Some(self.tables.rule_at(address).map(Arc::new)))?
    }

    pub fn inferred(&mut self, code: &mut LiveMemory, pc: Pc, entry: u64) -> Option<Inferred> {
        cached(&mut self.inferred, pc.in_module(), || {
            code.if_readable(|code| {
                if pc.is_return_address && is_outermost_call(code, pc.value) {
                    return Inferred::Root;
                }
                match FrameLayout::from_code(code, pc.value, pc.is_return_address) {
                    Some(layout) => Inferred::Rule(Arc::new(Rule::from_layout(layout))),
                    None if entry != 0 && pc.in_module().wrapping_sub(entry) < ENTRY_CODE_BYTES => Inferred::Root,
                    None => Inferred::Nothing,
                }
            })
        })
    }

    pub fn call_site(&mut self, code: &mut LiveMemory, pc: Pc) -> Option<CallSite> {
        cached(&mut self.call_sites, pc.in_module(), || {
            code.if_readable(|code| match CallTarget::before(code, pc.value) {
                None => CallSite::NoCall,
                Some(CallTarget::Computed) => CallSite::Computed,
                Some(CallTarget::Slot(slot)) => CallSite::Slot(slot.wrapping_sub(pc.bias)),
                Some(CallTarget::Direct(address)) => {
                    let target = address.wrapping_sub(pc.bias);
                    let function = self.tables.rule_at(target).and_then(|rule| rule.function);
                    let may_tail_call = function.is_none_or(|function| {
                        function.start != target || may_jump_out(code, address..function.end.wrapping_add(pc.bias))
                    });
                    CallSite::Direct { target, may_tail_call }
                }
            })
        })
    }

    /// The distance from the stack pointer to the frame's end, if it is the same at every call.
    pub fn frame_bytes(&mut self, code: &mut LiveMemory, pc: Pc, rule: &Rule) -> Option<u64> {
        let function = pc.in_process(rule.function.as_ref()?);
        let analyse = || code.if_readable(|code| fixed_frame_bytes(code, function, pc.value));
        cached(&mut self.frame_bytes, pc.value.wrapping_sub(pc.bias), analyse)?
    }
}

fn cached<T: Clone>(map: &mut FxHashMap<u64, T>, address: u64, compute: impl FnOnce() -> Option<T>) -> Option<T> {
    if let Some(known) = map.get(&address) {
        return Some(known.clone());
    }
    let value = compute()?;
    if map.len() >= MAX_ENTRIES {
        map.clear();
    }
    map.insert(address, value.clone());
    Some(value)
}
