//! Finds functions and variables by name in a program's `.symtab`, which is not in its memory.

use std::fs::File;
use std::io;
use std::ops::Range;

use object::elf::SHT_SYMTAB;

use super::elf::{Elf, text_at};
use super::headers::ENDIAN;
use super::symbol_data::RawSymbols;

pub struct ProgramSymbols {
    table: RawSymbols,
    bias: u64,
}

impl ProgramSymbols {
    /// `header_address` is where the start of the file is mapped. A stripped program has no symbols.
    pub fn read(file: File, header_address: u64) -> io::Result<Self> {
        let elf = Elf::from_file(file)?;
        let table = RawSymbols::from_section(&elf, SHT_SYMTAB)?.unwrap_or_default();
        Ok(Self { table, bias: header_address.wrapping_sub(elf.headers.base()) })
    }

    /// The addresses in the process of what is defined by this name.
    pub fn find(&self, name: &str) -> Option<Range<u64>> {
        let mut defined = self.table.entries().iter().filter(|symbol| !symbol.st_shndx.get(ENDIAN).is_special());
        let symbol =
            defined.rfind(|symbol| text_at(&self.table.strings, symbol.st_name.get(ENDIAN)) == name.as_bytes())?;
        let start = self.bias.wrapping_add(symbol.st_value.get(ENDIAN));
        Some(start..start.saturating_add(symbol.st_size.get(ENDIAN)))
    }
}
