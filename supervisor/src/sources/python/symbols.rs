//! A module's dynamic symbols, read from the process's memory. Its file may have been replaced, or be out of reach.

use object::elf::{DT_GNU_HASH, DT_HASH, DT_STRTAB, DT_SYMTAB, DynamicTag, PT_DYNAMIC, PT_LOAD, ProgramType};

use super::memory::{Fields, Memory, PAGE, ReadError, Result};
use super::modules::Module;
use crate::sources::native::ProgramSymbols;

/// In `Elf64_Ehdr`.
const E_PHOFF: usize = 32;
const E_PHNUM: usize = 56;
/// In `Elf64_Phdr`.
const P_TYPE: usize = 0;
const P_OFFSET: usize = 8;
const P_VADDR: usize = 16;
const P_FILESZ: usize = 32;
const PROGRAM_HEADER_BYTES: usize = 56;
/// In `Elf64_Sym`.
const ST_NAME: usize = 0;
const ST_SHNDX: usize = 6;
const ST_VALUE: usize = 8;
const ST_SIZE: usize = 16;
const SYMBOL_BYTES: u64 = 24;

const MAX_PROGRAM_HEADERS: usize = 256;
const MAX_DYNAMIC_BYTES: u64 = 16 << 10;
/// Linkers aim at a few symbols for each bucket.
const MAX_CHAIN: usize = 256;

#[derive(Clone, Copy, Debug)]
pub struct Symbol {
    pub address: u64,
    pub size: u64,
}

pub trait Symbols {
    /// The symbol, if the module defines it.
    fn find(&self, name: &str) -> Result<Option<Symbol>>;
}

/// For a Python executable that exports nothing, as one that is linked statically.
impl Symbols for ProgramSymbols {
    fn find(&self, name: &str) -> Result<Option<Symbol>> {
        Ok(ProgramSymbols::find(self, name).map(|found| Symbol { address: found.start, size: found.end - found.start }))
    }
}

pub enum Tables<'a> {
    Dynamic(DynamicSymbols<'a>),
    /// The module is linked statically.
    Absent,
    Elf32,
    /// A JIT, for one, maps code from other kinds of file.
    NotElf,
}

pub struct DynamicSymbols<'a> {
    memory: &'a dyn Memory,
    /// What the loader added to the module's addresses.
    bias: u64,
    symbols: u64,
    names: u64,
    hash_table: u64,
    is_gnu_hash: bool,
}

/// Fails with [`ReadError::Invalid`] while the loader is still mapping the module.
pub fn open<'a>(memory: &'a dyn Memory, module: &Module) -> Result<Tables<'a>> {
    let base = module.addresses().start;
    let page = memory.bytes(base, PAGE as usize)?;
    match page.array_at(0) {
        [0x7f, b'E', b'L', b'F', 2] => {}
        [0x7f, b'E', b'L', b'F', 1] => return Ok(Tables::Elf32),
        _ => return Ok(Tables::NotElf),
    }
    let count = usize::from(u16::from_le_bytes(page.array_at(E_PHNUM))).min(MAX_PROGRAM_HEADERS);
    let headers = memory.bytes(base.wrapping_add(page.u64_at(E_PHOFF)), count * PROGRAM_HEADER_BYTES)?;
    let header =
        |kind: ProgramType| headers.chunks(PROGRAM_HEADER_BYTES).find(|header| header.u32_at(P_TYPE) == kind.0);
    let bias = base.wrapping_sub(header(PT_LOAD).ok_or(ReadError::Invalid)?.u64_at(P_VADDR) & !(PAGE - 1));
    let Some(dynamic) = header(PT_DYNAMIC) else { return Ok(Tables::Absent) };
    let (file_offset, address) = (dynamic.u64_at(P_OFFSET), bias.wrapping_add(dynamic.u64_at(P_VADDR)));
    let mapping = module.mappings.iter().find(|mapping| mapping.addresses.contains(&address));
    if mapping.is_none_or(|mapping| mapping.offset.wrapping_add(address - mapping.addresses.start) != file_offset) {
        return Err(ReadError::Invalid);
    }
    let entries = memory.bytes(address, dynamic.u64_at(P_FILESZ).min(MAX_DYNAMIC_BYTES) as usize)?;
    let pointer = |tag: DynamicTag| {
        let mut entries = entries.chunks(16).take_while(|entry| entry.u64_at(0) != 0);
        let value = entries.find(|entry| entry.u64_at(0) == tag.0 as u64)?.u64_at(8);
        // glibc adds the bias in place, some time after it maps the module. musl never does.
        Some(if value < base { value.wrapping_add(bias) } else { value })
    };
    let gnu_hash = pointer(DT_GNU_HASH);
    let (Some(symbols), Some(names), Some(hash_table)) =
        (pointer(DT_SYMTAB), pointer(DT_STRTAB), gnu_hash.or(pointer(DT_HASH)))
    else {
        return Ok(Tables::Absent);
    };
    Ok(Tables::Dynamic(DynamicSymbols { memory, bias, symbols, names, hash_table, is_gnu_hash: gnu_hash.is_some() }))
}

impl Symbols for DynamicSymbols<'_> {
    fn find(&self, name: &str) -> Result<Option<Symbol>> {
        let header = self.memory.bytes(self.hash_table, 16)?;
        match header.u32_at(0) {
            0 => Ok(None),
            buckets if self.is_gnu_hash => self.find_gnu(name, buckets, header.u32_at(4), header.u32_at(8)),
            buckets => self.find_sysv(name, buckets),
        }
    }
}

impl DynamicSymbols<'_> {
    fn find_gnu(&self, name: &str, buckets: u32, first_hashed: u32, bloom_words: u32) -> Result<Option<Symbol>> {
        let hash = object::elf::gnu_hash(name.as_bytes());
        let buckets_at = 4 + 2 * u64::from(bloom_words);
        let first = self.hash_word(buckets_at + u64::from(hash % buckets))?;
        if first == 0 || first < first_hashed {
            return Ok(None);
        }
        for index in (first..u32::MAX).take(MAX_CHAIN) {
            let entry = self.hash_word(buckets_at + u64::from(buckets) + u64::from(index - first_hashed))?;
            if entry | 1 == hash | 1
                && let Some(symbol) = self.defined(index, name)?
            {
                return Ok(Some(symbol));
            }
            if entry & 1 == 1 {
                break;
            }
        }
        Ok(None)
    }

    fn find_sysv(&self, name: &str, buckets: u32) -> Result<Option<Symbol>> {
        let mut index = self.hash_word(2 + u64::from(object::elf::hash(name.as_bytes()) % buckets))?;
        for _ in 0..MAX_CHAIN {
            if index == 0 {
                break;
            }
            if let Some(symbol) = self.defined(index, name)? {
                return Ok(Some(symbol));
            }
            index = self.hash_word(2 + u64::from(buckets) + u64::from(index))?;
        }
        Ok(None)
    }

    fn hash_word(&self, index: u64) -> Result<u32> {
        Ok(self.memory.bytes(self.hash_table.wrapping_add(4 * index), 4)?.u32_at(0))
    }

    /// The symbol with this index, if it has this name and is not an import.
    fn defined(&self, index: u32, name: &str) -> Result<Option<Symbol>> {
        let address = self.symbols.wrapping_add(SYMBOL_BYTES * u64::from(index));
        let symbol = self.memory.bytes(address, SYMBOL_BYTES as usize)?;
        let found = self.memory.bytes_up_to(self.names.wrapping_add(symbol.u32_at(ST_NAME).into()), name.len() + 1)?;
        let is_match = found.strip_suffix(b"\0") == Some(name.as_bytes()) && symbol.array_at(ST_SHNDX) != [0, 0];
        Ok(is_match
            .then(|| Symbol { address: self.bias.wrapping_add(symbol.u64_at(ST_VALUE)), size: symbol.u64_at(ST_SIZE) }))
    }
}
