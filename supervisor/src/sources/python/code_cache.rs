//! The code objects of one process, by address. Code is freed and its address reused, so each is checked anew for
//! every stack that has it.

use std::collections::hash_map::Entry;

use forkline_formats::model::text;
use forkline_tracer::Pid;
use rustc_hash::FxHashMap;

use super::code::Code;
use super::memory::{Copies, Memory, Result, if_valid};
use super::paths::Packages;
use super::runtime::Runtime;

/// The cache is emptied when its codes weigh more.
const MAX_WEIGHT: usize = 16 << 20;

struct Cached {
    code: Code,
    /// The last stack for which it was checked.
    checked_for: u64,
}

pub struct CodeCache {
    /// Source files are looked for as this thread sees them.
    tid: Pid,
    codes: FxHashMap<u64, Cached>,
    packages: Packages,
    weight: usize,
    stack_number: u64,
    last_id: u64,
}

impl CodeCache {
    pub fn new(tid: Pid) -> Self {
        Self { tid, codes: FxHashMap::default(), packages: Packages::default(), weight: 0, stack_number: 0, last_id: 0 }
    }

    pub fn set_thread(&mut self, tid: Pid) {
        self.tid = tid;
    }

    /// Makes every code due for a check.
    pub fn begin_stack(&mut self) {
        self.stack_number += 1;
        if self.weight > MAX_WEIGHT {
            self.codes.clear();
            self.weight = 0;
        }
    }

    /// Forgets those of the codes that are no longer at their addresses. It takes one system call at most.
    pub fn check(&mut self, memory: &dyn Memory, runtime: &Runtime, codes: impl Iterator<Item = u64>) -> Result<()> {
        let (mut due, mut spans) = (Vec::new(), Vec::new());
        for address in codes {
            if let Some(cached) = self.codes.get_mut(&address).filter(|cached| cached.checked_for != self.stack_number)
            {
                cached.checked_for = self.stack_number;
                spans.extend(cached.code.spans(&runtime.layout));
                due.push(address);
            }
        }
        let copies = Copies::read_merged(memory, spans)?;
        for address in due {
            if let Entry::Occupied(entry) = self.codes.entry(address)
                && !entry.get().code.is_current(&runtime.layout, &copies)
            {
                self.weight = self.weight.saturating_sub(entry.remove().code.weight());
            }
        }
        Ok(())
    }

    pub fn cached(&self, address: u64) -> Option<&Code> {
        self.codes.get(&address).map(|cached| &cached.code)
    }

    /// Whether the code at `caller` refers to the one at `callee`.
    pub fn refers_to(&self, caller: u64, callee: u64) -> bool {
        self.cached(caller).zip(self.cached(callee)).is_some_and(|(caller, callee)| caller.refers_to(callee))
    }

    /// `None` if no code is at the address. One that is cached may be stale until it has been checked.
    pub fn get(&mut self, memory: &dyn Memory, runtime: &Runtime, address: u64) -> Result<Option<&mut Code>> {
        let entry = match self.codes.entry(address) {
            Entry::Occupied(entry) => return Ok(Some(&mut entry.into_mut().code)),
            // One stack must not take any amount of memory.
            Entry::Vacant(_) if self.weight > 4 * MAX_WEIGHT => return Ok(None),
            Entry::Vacant(entry) => entry,
        };
        self.last_id += 1;
        let shorten = |path: &[u8]| text::from_bytes(self.packages.shorten(self.tid, path));
        let Some(code) = if_valid(Code::read(memory, runtime, address, self.last_id, shorten))? else {
            return Ok(None);
        };
        self.weight += code.weight();
        Ok(Some(&mut entry.insert(Cached { code, checked_for: self.stack_number }).code))
    }
}
