//! The parts of a module that its names come from, read but not yet sorted.

use std::io;

use object::NativeEndian;
use object::elf::{self, Dyn64, Sym64};

use super::elf::{Block, Elf};
use super::headers::{ENDIAN, entries, malformed};

const SYMBOL_BYTES: u64 = size_of::<Sym64<NativeEndian>>() as u64;
const MAX_DYNAMIC_BYTES: u64 = 64 << 10;
const MAX_CHAIN_BYTES: u64 = 64 << 10;
const DEFAULT_STUB_BYTES: u64 = 16;

/// A symbol table and its strings.
#[derive(Default)]
pub struct RawSymbols {
    pub entries: Vec<u8>,
    pub strings: Vec<u8>,
}

#[derive(Default)]
pub struct SymbolData {
    /// `.symtab`.
    pub full: Option<RawSymbols>,
    pub dynamic: RawSymbols,
    /// The sections of the PLT, each with the size of its stubs.
    pub plt: Vec<(Block, u64)>,
    pub plt_relocations: Vec<u8>,
    /// `.gnu_debuglink`.
    pub debug_link: Vec<u8>,
}

impl SymbolData {
    pub fn read(elf: &Elf) -> io::Result<Self> {
        let dynamic = match RawSymbols::from_section(elf, elf::SHT_DYNSYM)? {
            Some(symbols) => symbols,
            None => RawSymbols::from_dynamic_segment(elf)?.unwrap_or_default(),
        };
        let mut plt = Vec::new();
        for name in [".plt", ".plt.sec"] {
            let stub_bytes = elf.section(name).map(|section| section.entry_bytes).filter(|&bytes| bytes >= 8);
            plt.push((elf.read_named(name)?, stub_bytes.unwrap_or(DEFAULT_STUB_BYTES)));
        }
        Ok(Self {
            full: RawSymbols::from_section(elf, elf::SHT_SYMTAB)?,
            dynamic,
            plt,
            plt_relocations: elf.read_named(".rela.plt")?.bytes,
            debug_link: elf.read_named(".gnu_debuglink")?.bytes,
        })
    }

    pub fn bytes(&self) -> usize {
        let tables = self.full.iter().chain([&self.dynamic]).map(|table| table.entries.len() + table.strings.len());
        tables.sum::<usize>()
            + self.plt_relocations.len()
            + self.plt.iter().map(|(code, _)| code.bytes.len()).sum::<usize>()
    }
}

impl RawSymbols {
    pub fn from_section(elf: &Elf, kind: elf::SectionType) -> io::Result<Option<Self>> {
        let Some(table) = elf.sections.iter().find(|section| section.kind == kind) else { return Ok(None) };
        let strings = elf.sections.get(table.link as usize).ok_or_else(|| malformed("its symbols have no names"))?;
        Ok(Some(Self { entries: elf.read_section(table)?, strings: elf.read_section(strings)? }))
    }

    /// For a module with no sections. Only a hash table says how many symbols there are.
    fn from_dynamic_segment(elf: &Elf) -> io::Result<Option<Self>> {
        let Some(segment) = elf.headers.of_kind(elf::PT_DYNAMIC).next() else { return Ok(None) };
        let dynamic = elf.read_at_address(segment.address, segment.len.min(MAX_DYNAMIC_BYTES))?;
        let tags: &[Dyn64<NativeEndian>] = entries(&dynamic.bytes);
        let value = |tag| tags.iter().find(|entry| entry.d_tag.get(ENDIAN) == tag).map(|entry| entry.d_val.get(ENDIAN));
        let address = |tag| value(tag).map(|address| elf.unrelocated(address));
        let count = address(elf::DT_GNU_HASH)
            .and_then(|table| count_by_gnu_hash(elf, table))
            .or_else(|| words(elf, address(elf::DT_HASH)?, 8).get(1).copied().map(u64::from));
        let (Some(count), Some(table), Some(strings), Some(strings_len)) =
            (count, address(elf::DT_SYMTAB), address(elf::DT_STRTAB), value(elf::DT_STRSZ))
        else {
            return Ok(None);
        };
        let entries = elf.read_at_address(table, count * SYMBOL_BYTES)?.bytes;
        Ok(Some(Self { entries, strings: elf.read_at_address(strings, strings_len)?.bytes }))
    }

    pub fn entries(&self) -> &[Sym64<NativeEndian>] {
        entries(&self.entries)
    }
}

/// The last symbol is the one that ends the chain of the highest bucket.
fn count_by_gnu_hash(elf: &Elf, table: u64) -> Option<u64> {
    let [bucket_count, first_hashed, filter_words, _] = words(elf, table, 16).first_chunk()?.map(u64::from);
    let buckets = table.checked_add(16 + 8 * filter_words)?;
    let last_start = u64::from(words(elf, buckets, 4 * bucket_count).into_iter().max()?);
    let chain = buckets.checked_add(4 * (bucket_count + last_start.checked_sub(first_hashed)?))?;
    let rest = words(elf, chain, MAX_CHAIN_BYTES).iter().position(|hash| hash & 1 != 0)?;
    Some(last_start + rest as u64 + 1)
}

/// Empty if they cannot be read.
fn words(elf: &Elf, address: u64, len: u64) -> Vec<u32> {
    let bytes = elf.read_at_address(address, len).unwrap_or_default().bytes;
    bytes.as_chunks().0.iter().copied().map(u32::from_ne_bytes).collect()
}
