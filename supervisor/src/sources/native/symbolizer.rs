//! Names frames. It reads symbol tables and debug files, so it must not run on the sampler's thread.

use std::sync::Arc;

use forkline_formats::model::{Frame, Stack};
use rustc_hash::FxHashMap;

use super::demangle::function_name;
use super::frame::NativeFrame;
use super::module::Module;
use super::perf_map::JIT_MODULE;

const UNKNOWN: &str = "[unknown]";
const PAYLOAD: &str = "[forkline]";
/// Past this many addresses the caches are emptied.
const MAX_ADDRESSES: usize = 256 << 10;

/// A module's id, and an address in it.
type Key = (u64, u64);

#[derive(Default)]
pub struct Symbolizer {
    by_address: FxHashMap<Key, Arc<Frame>>,
    /// By the function's start. With no start, a module's unknown code is at `u64::MAX`.
    by_function: FxHashMap<Key, Arc<Frame>>,
    unknown_jit_code: Option<Arc<Frame>>,
}

impl Symbolizer {
    /// Appends `frames`, which are innermost first, to `out`, which is outermost first.
    pub fn name(&mut self, frames: &[NativeFrame], out: &mut Stack) {
        if let Some(perf_map) = frames.iter().find_map(|frame| frame.perf_map.as_ref()) {
            perf_map.catch_up();
        }
        out.extend(frames.iter().rev().map(|frame| match &frame.module {
            Some(module) => self.in_module(module, frame),
            None => self.in_jit_code(frame),
        }));
    }

    fn in_jit_code(&mut self, frame: &NativeFrame) -> Arc<Frame> {
        let named = frame.perf_map.as_ref().and_then(|perf_map| perf_map.find(frame.address));
        let unknown = || Arc::new(Frame::native(UNKNOWN, if frame.perf_map.is_some() { JIT_MODULE } else { UNKNOWN }));
        match named {
            Some(named) => named,
            None if frame.perf_map.is_some() => self.unknown_jit_code.get_or_insert_with(unknown).clone(),
            None => unknown(),
        }
    }

    fn in_module(&mut self, module: &Module, frame: &NativeFrame) -> Arc<Frame> {
        if let Some(known) = self.by_address.get(&(module.id, frame.address)) {
            return known.clone();
        }
        if self.by_address.len() >= MAX_ADDRESSES {
            *self = Self::default();
        }
        let symbol = if module.is_payload { None } else { module.symbols().find(frame.address, frame.function_start) };
        let start = symbol.as_ref().map(|(start, _)| *start).or(frame.function_start).filter(|_| !module.is_payload);
        let named = self.by_function.entry((module.id, start.unwrap_or(u64::MAX))).or_insert_with(|| {
            Arc::new(match (symbol, start) {
                _ if module.is_payload => Frame::native(PAYLOAD, PAYLOAD),
                (Some((_, symbol)), _) => Frame::native(function_name(&symbol), &module.name),
                (None, Some(start)) => Frame::native(format!("{}+{start:#x}", module.name), &module.name),
                (None, None) => Frame::native(UNKNOWN, &module.name),
            })
        });
        self.by_address.insert((module.id, frame.address), named.clone());
        named.clone()
    }
}
