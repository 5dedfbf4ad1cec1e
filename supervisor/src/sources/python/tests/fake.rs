//! Made-up memory, and a made-up interpreter in it.

use std::cell::{Cell, RefCell};

use forkline_tracer::Pid;

use super::super::code_cache::CodeCache;
use super::super::known_calls::KnownCalls;
use super::super::layout::{Layout, Version};
use super::super::memory::{Memory, Result, Span};
use super::super::runtime::Runtime;
use super::super::stack_reader::{Outcome, Shared, StackReader};
use super::super::threads::{Identity, ThreadState};

pub const BASE: u64 = 0x10_0000;
pub const SIZE: usize = 1 << 16;
pub const CODE_TYPE: u64 = 0x7700;

/// One mapping of [`SIZE`] bytes at [`BASE`].
pub struct FakeMemory {
    pub bytes: RefCell<Vec<u8>>,
    pub calls: Cell<usize>,
}

impl FakeMemory {
    pub fn new() -> Self {
        Self { bytes: vec![0; SIZE].into(), calls: 0.into() }
    }

    pub fn put(&self, address: u64, bytes: &[u8]) {
        self.bytes.borrow_mut()[(address - BASE) as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    pub fn put_word(&self, base: u64, offset: usize, word: u64) {
        self.put(base + offset as u64, &word.to_le_bytes());
    }

    /// A compact ASCII string, as 3.3 to 3.11 lay it out.
    pub fn put_string(&self, address: u64, text: &str) {
        self.put_word(address, 16, text.len() as u64);
        self.put_word(address, 32, 0x64);
        self.put(address + 48, text.as_bytes());
    }
}

impl Memory for FakeMemory {
    fn read_spans(&self, spans: &[Span], into: &mut [u8]) -> Result<usize> {
        self.calls.set(self.calls.get() + 1);
        let (bytes, mut count) = (self.bytes.borrow(), 0);
        for span in spans {
            let mapped = bytes.get(span.start.wrapping_sub(BASE) as usize..).unwrap_or_default();
            let len = span.len.min(mapped.len());
            into[count..count + len].copy_from_slice(&mapped[..len]);
            count += len;
            if len < span.len {
                break;
            }
        }
        Ok(count)
    }
}

pub fn layout(version: Version) -> Layout {
    Layout::from_table(version, 1520).unwrap()
}

/// Reads the thread state at [`BASE`].
pub struct FakeThread {
    pub runtime: Runtime,
    codes: CodeCache,
    calls: KnownCalls,
    reader: StackReader,
}

impl FakeThread {
    pub fn new(layout: Layout) -> Self {
        let (eval, module) = (0..0, 0..0);
        let runtime = Runtime {
            layout,
            address: 0,
            interpreters_head: 0,
            code_type: CODE_TYPE,
            eval,
            module,
            is_embedded: false,
        };
        Self {
            runtime,
            codes: CodeCache::new(Pid::this()),
            calls: KnownCalls::default(),
            reader: StackReader::default(),
        }
    }

    /// The functions' names, outermost first.
    pub fn read(&mut self, memory: &dyn Memory, identity_from: &FakeMemory) -> Result<Vec<String>> {
        let identity = Identity::parse(&self.runtime.layout.thread, &identity_from.bytes.borrow());
        let mut shared = Shared { memory, runtime: &self.runtime, codes: &mut self.codes, calls: &mut self.calls };
        Ok(match self.reader.read(&mut shared, &ThreadState { address: BASE, identity, tid: 1 })? {
            Outcome::Stack(chain, _) => chain.into_frames().iter().map(|frame| frame.frame.function.clone()).collect(),
            Outcome::NoFrames | Outcome::Replaced => Vec::new(),
        })
    }
}
