//! What is fixed about an interpreter once it is loaded: its version, its layout and its addresses.

use std::ops::Range;

use forkline_formats::model::PythonGap;

use super::debug_offsets;
use super::layout::{Layout, Version};
use super::memory::{Fields, Memory, ReadError};
use super::symbols::{Symbol, Symbols};

/// Every version exports it, and nothing else does.
pub const MARKER_SYMBOL: &str = "Py_GetVersion";
/// `Py_Version` came with 3.11. An earlier version is told by the newest of these functions and types that it has.
const FIRST_EXPORTS: [(Version, &str); 10] = [
    ((3, 10), "PyGC_Enable"),
    ((3, 9), "PyCMethod_New"),
    ((3, 8), "PyConfig_Read"),
    ((3, 7), "PyContext_New"),
    ((3, 6), "PyOS_FSPath"),
    ((3, 5), "PyCoro_Type"),
    ((3, 4), "PyMem_RawMalloc"),
    ((3, 3), "PyUnicode_New"),
    ((3, 2), "PyUnicode_FSConverter"),
    ((2, 7), "PyCapsule_New"),
];
/// In `Py_Version`. Alphas and betas have lower levels, and layouts of their own.
const RELEASE_CANDIDATE: u64 = 0xc;

#[derive(Debug)]
pub struct Runtime {
    pub layout: Layout,
    /// That of `_PyRuntime`, or 0 before 3.7.
    pub address: u64,
    /// Where the pointer to the newest interpreter is.
    pub interpreters_head: u64,
    pub code_type: u64,
    pub eval: Range<u64>,
    pub module: Range<u64>,
    pub is_embedded: bool,
}

pub enum Failure {
    Gap(PythonGap),
    Read(ReadError),
}

impl From<ReadError> for Failure {
    fn from(error: ReadError) -> Self {
        Self::Read(error)
    }
}

pub fn unsupported(what: impl Into<String>) -> Failure {
    Failure::Gap(PythonGap::Unsupported(what.into()))
}

pub fn no_interpreter(why: impl Into<String>) -> Failure {
    Failure::Gap(PythonGap::NoInterpreter(why.into()))
}

/// The module that holds an interpreter, in a process.
pub struct Candidate<'a> {
    pub memory: &'a dyn Memory,
    pub symbols: &'a dyn Symbols,
    /// Those of the executable, if the interpreter is in a library.
    pub program_symbols: Option<&'a dyn Symbols>,
    pub addresses: Range<u64>,
    pub is_embedded: bool,
}

impl Candidate<'_> {
    pub fn inspect(&self) -> Result<Runtime, Failure> {
        let layout = self.layout()?;
        if layout.version < (3, 13) && self.symbols.find("_Py_PrintReferences")?.is_some() {
            return Err(unsupported("a Python built with Py_TRACE_REFS"));
        }
        let address = if layout.version >= (3, 7) { self.variable("_PyRuntime")? } else { 0 };
        let interpreters_head = match address {
            0 => self.old_interpreters_head()?,
            _ => address.wrapping_add(layout.interpreters_head as u64),
        };
        let eval =
            self.require(if layout.version >= (3, 6) { "_PyEval_EvalFrameDefault" } else { "PyEval_EvalFrameEx" })?;
        Ok(Runtime {
            layout,
            address,
            interpreters_head,
            code_type: self.variable("PyCode_Type")?,
            eval: eval.address..eval.address.saturating_add(eval.size),
            module: self.addresses.clone(),
            is_embedded: self.is_embedded,
        })
    }

    fn layout(&self) -> Result<Layout, Failure> {
        let runtime_size = self.symbols.find("_PyRuntime")?.map_or(0, |runtime| runtime.size as usize);
        let Some(symbol) = self.symbols.find("Py_Version")? else {
            for (version, name) in FIRST_EXPORTS {
                if self.symbols.find(name)?.is_some() {
                    return Layout::from_table(version, runtime_size).ok_or(unsupported("a Python 3 older than 3.3"));
                }
            }
            return Err(no_interpreter("its version could not be told"));
        };
        let hex = self.memory.word(symbol.address, 0)?;
        let version = ((hex >> 24) as u8, (hex >> 16) as u8);
        let name = format!("Python {}.{}.{}", version.0, version.1, (hex >> 8) as u8);
        if (hex >> 4) & 0xf < RELEASE_CANDIDATE {
            return Err(unsupported(format!("an alpha or beta of {name}")));
        }
        if !debug_offsets::is_known(version) {
            return Layout::from_table(version, runtime_size).ok_or(unsupported(name));
        }
        let table = self.memory.bytes(self.require("_PyRuntime")?.address, debug_offsets::TABLE_BYTES)?;
        debug_offsets::parse(&table, hex).ok_or(unsupported(format!("a build of {name} with an unknown layout")))
    }

    fn require(&self, name: &str) -> Result<Symbol, Failure> {
        self.symbols.find(name)?.ok_or_else(|| no_interpreter(format!("it has no symbol {name}")))
    }

    /// A program that names a library's variable may get a copy of it, which the library then uses too.
    fn variable(&self, name: &str) -> Result<u64, Failure> {
        let copy = self.program_symbols.map(|symbols| symbols.find(name)).transpose()?.flatten();
        Ok(copy.map_or_else(|| self.require(name), Ok)?.address)
    }

    /// Before 3.7 the variable has no dynamic symbol, but `PyInterpreterState_Head` does nothing else than load it.
    fn old_interpreters_head(&self) -> Result<u64, Failure> {
        const LOAD_RAX_RIP_RELATIVE: [u8; 3] = [0x48, 0x8b, 0x05];
        let function = self.require("PyInterpreterState_Head")?.address;
        let code = self.memory.bytes(function, 32)?;
        let load = code.windows(7).position(|instruction| instruction.starts_with(&LOAD_RAX_RIP_RELATIVE));
        let load = load.ok_or_else(|| no_interpreter("its list of interpreters could not be found"))?;
        let displacement = code.u32_at(load + 3) as i32;
        Ok(function.wrapping_add(load as u64 + 7).wrapping_add_signed(displacement.into()))
    }
}
