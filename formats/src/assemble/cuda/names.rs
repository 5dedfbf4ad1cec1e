//! The labels of CUDA events, from the names that the payload has numbered.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::assemble::demangle::demangle;
use crate::assemble::labels::InternedLabel;
use crate::model::cuda::{COPY_KINDS, SYNC_KINDS, WorkDetail, kind_name};
use crate::model::{Kind, Label, text};

/// Once the names take this much memory, further ones are kept short.
const MAX_BYTES: usize = 32 << 20;
const SHORT_CHARS: usize = 200;

#[derive(Default)]
struct Name {
    symbol: String,
    demangled: Option<String>,
    label: Option<Rc<InternedLabel>>,
}

impl Name {
    fn bytes(&self) -> usize {
        self.symbol.len() + self.demangled.as_ref().map_or(0, String::len)
    }
}

#[derive(Default)]
pub(super) struct Names {
    numbered: FxHashMap<u32, Name>,
    bytes: usize,
    /// The labels of work that CUPTI does not name.
    fixed: FxHashMap<(Kind, &'static str), Rc<InternedLabel>>,
}

impl Names {
    pub fn define(&mut self, number: u32, symbol: String) {
        let symbol = self.count_and_limit(symbol);
        let old = self.numbered.insert(number, Name { symbol, ..Name::default() });
        self.bytes -= old.map_or(0, |old| old.bytes());
    }

    /// The target's own C++ library spells a name as its other tools do, so that one is preferred.
    pub fn set_demangled(&mut self, number: u32, demangled: String) {
        if self.numbered.get(&number).is_some_and(|name| name.demangled.is_none()) {
            let demangled = Some(self.count_and_limit(demangled));
            self.numbered.entry(number).and_modify(|name| name.demangled = demangled);
        }
    }

    fn count_and_limit(&mut self, name: String) -> String {
        let name = if self.bytes > MAX_BYTES { text::shorten(&name, SHORT_CHARS).into_owned() } else { name };
        self.bytes += name.len();
        name
    }

    pub fn symbol(&self, number: u32) -> &str {
        self.numbered.get(&number).map_or("", |name| &name.symbol)
    }

    /// A CUPTI that is older than the program has no name for some functions.
    pub fn of_call(&mut self, kind: Kind, number: u32, function: u32) -> Rc<InternedLabel> {
        self.label(kind, number, |symbol| {
            let api = if kind == Kind::CudaRuntime { "runtime" } else { "driver" };
            let name = Some(without_version(kind, symbol)).filter(|name| !name.is_empty());
            Label::plain(kind, name.map_or_else(|| format!("[CUDA {api} call {function}]"), str::to_owned))
        })
    }

    pub fn of_work(&mut self, detail: &WorkDetail, number: u32) -> Rc<InternedLabel> {
        let (kind, variety) = match *detail {
            WorkDetail::Kernel { .. } => return self.of_kernel(number),
            WorkDetail::Memcpy { copy_kind, .. } => (Kind::Memcpy, kind_name(&COPY_KINDS, copy_kind)),
            WorkDetail::Memset { .. } => (Kind::Memset, "[CUDA memset]"),
            WorkDetail::Sync { sync_kind, .. } => (Kind::CudaSync, kind_name(&SYNC_KINDS, sync_kind)),
        };
        let name = || if kind == Kind::Memcpy { format!("[CUDA memcpy {variety}]") } else { variety.to_owned() };
        self.fixed.entry((kind, variety)).or_insert_with(|| InternedLabel::new(Label::plain(kind, name()))).clone()
    }

    fn of_kernel(&mut self, number: u32) -> Rc<InternedLabel> {
        if let Some(Name { symbol, demangled: None, .. }) = self.numbered.get(&number) {
            self.set_demangled(number, demangle(symbol).unwrap_or_else(|| symbol.clone()));
        }
        let Name { label, demangled, symbol } = self.numbered.entry(number).or_default();
        reuse_or_make(label, Kind::Kernel, || {
            let name = demangled.clone().filter(|name| !name.is_empty()).unwrap_or_else(|| "[unnamed kernel]".into());
            Label { symbol: symbol.clone(), ..Label::plain(Kind::Kernel, name) }
        })
    }

    fn label(&mut self, kind: Kind, number: u32, make: impl FnOnce(&str) -> Label) -> Rc<InternedLabel> {
        let Name { label, symbol, .. } = self.numbered.entry(number).or_default();
        reuse_or_make(label, kind, || make(symbol))
    }
}

fn reuse_or_make(known: &mut Option<Rc<InternedLabel>>, kind: Kind, make: impl FnOnce() -> Label) -> Rc<InternedLabel> {
    match known {
        Some(label) if label.label.kind == kind => label.clone(),
        _ => known.insert(InternedLabel::new(make())).clone(),
    }
}

/// CUPTI adds the CUDA version to a runtime function's name: `cudaMalloc_v3020`. A driver function's `_v2` is its own.
fn without_version(kind: Kind, symbol: &str) -> &str {
    let is_version = |digits: &str| digits.len() >= 4 && digits.bytes().all(|byte| byte.is_ascii_digit());
    symbol
        .rsplit_once("_v")
        .filter(|(_, end)| kind == Kind::CudaRuntime && is_version(end))
        .map_or(symbol, |(name, _)| name)
}
