//! The `.symtab` of a Python executable that exports nothing, as one that is linked statically. It is not in memory.

use std::fs::File;

use object::read::ReadCache;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSegment, ObjectSymbol};
use rustc_hash::FxHashMap;

use super::memory::{PAGE, Result};
use super::symbols::{Symbol, Symbols};

/// The parser reads whole tables, whose sizes only the file's own size bounds.
const MAX_FILE_BYTES: u64 = 512 << 20;

/// Only the symbols that are named like CPython's.
pub struct SymbolTable(FxHashMap<String, Symbol>);

impl SymbolTable {
    /// `base` is where the start of the file is mapped.
    pub fn read(file: File, base: u64) -> Option<Self> {
        if file.metadata().ok()?.len() > MAX_FILE_BYTES {
            return None;
        }
        let cache = ReadCache::new(file);
        let elf = ElfFile64::<Endianness, _>::parse(&cache).ok()?;
        let bias = base.wrapping_sub(elf.segments().next()?.address() & !(PAGE - 1));
        let symbols = elf.symbols().filter(ObjectSymbol::is_definition).filter_map(|symbol| {
            let name = symbol.name().ok().filter(|name| name.trim_start_matches('_').starts_with("Py"))?;
            Some((name.to_owned(), Symbol { address: bias.wrapping_add(symbol.address()), size: symbol.size() }))
        });
        Some(Self(symbols.collect()))
    }
}

impl Symbols for SymbolTable {
    fn find(&self, name: &str) -> Result<Option<Symbol>> {
        Ok(self.0.get(name).copied())
    }
}
