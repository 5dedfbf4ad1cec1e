//! A program or library in a tracee's memory. Its file is not read, since that may have been replaced after loading.

use goblin::elf::ProgramHeader;
use goblin::elf::dynamic::{DT_GNU_HASH, DT_STRTAB, DT_SYMTAB};
use goblin::elf::program_header::{PT_DYNAMIC, PT_LOAD};
use goblin::elf::sym::sym64::SIZEOF_SYM;

use crate::ptrace::tracee::Tracee;

const HEADERS_BYTES: usize = 2048;
const MAX_DYNAMIC_BYTES: usize = 4096;
/// The table is the target's memory, so a chain may have no end.
const MAX_CHAIN: u64 = 256;

pub(super) struct Object {
    /// What is added to the addresses in its file.
    pub bias: u64,
    tables: Option<Tables>,
}

/// The addresses of the tables that a search for a symbol needs.
#[derive(Clone, Copy)]
struct Tables {
    hash_table: u64,
    symbols: u64,
    strings: u64,
}

impl Object {
    /// `start` is where the start of its file is mapped.
    pub fn read(tracee: &Tracee, start: u64) -> Option<Self> {
        let segments = tracee.read_segments(start, HEADERS_BYTES)?;
        let first = segments.iter().find(|segment| segment.p_type == PT_LOAD)?;
        let bias = start.wrapping_sub(first.p_vaddr).wrapping_add(first.p_offset);
        let dynamic = segments.iter().find(|segment| segment.p_type == PT_DYNAMIC);
        let tables = dynamic.and_then(|segment| read_tables(tracee, bias, segment));
        Some(Self { bias, tables })
    }

    /// The address of an exported symbol, by the object's GNU hash table.
    pub fn find(&self, tracee: &Tracee, name: &str) -> Option<u64> {
        let Tables { hash_table, symbols, strings } = self.tables?;
        let entry = |index: u64| {
            let bytes = tracee.read(hash_table.wrapping_add(4 * index), 4).ok()?;
            Some(u64::from(u32::from_le_bytes(*bytes.first_chunk()?)))
        };
        let hash = u64::from(forkline_wire::symbol::gnu_hash(name.as_bytes()));
        // The table has 32-bit entries: a header of four, a Bloom filter of 64-bit words, the buckets, and the hashes.
        let [buckets, first_symbol, filter_words] = [0, 1, 2].map(entry);
        let buckets_at = 4 + 2 * filter_words?;
        let first = entry(buckets_at + hash.checked_rem(buckets?)?).filter(|&index| index != 0)?;
        for index in first..first + MAX_CHAIN {
            let symbol_hash = entry(buckets_at + buckets? + index.checked_sub(first_symbol?)?)?;
            if symbol_hash | 1 == hash | 1 {
                let [head, value] = tracee.read_words(symbols.wrapping_add(index * SIZEOF_SYM as u64)).ok()?;
                // A symbol's first word has `st_name` in its low half, and `st_shndx` in its top 16 bits.
                let symbol_name = strings.wrapping_add(head & 0xffff_ffff);
                let is_defined = head >> 48 != 0;
                if is_defined && tracee.read_string(symbol_name, name.len() + 1).ok()? == name.as_bytes() {
                    return Some(self.bias.wrapping_add(value));
                }
            }
            // The lowest bit marks the end of a bucket's chain.
            if symbol_hash & 1 == 1 {
                break;
            }
        }
        None
    }
}

fn read_tables(tracee: &Tracee, bias: u64, dynamic: &ProgramHeader) -> Option<Tables> {
    let bytes =
        tracee.read(bias.wrapping_add(dynamic.p_vaddr), (dynamic.p_memsz as usize).min(MAX_DYNAMIC_BYTES)).ok()?;
    let words: Vec<_> = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
    let table = |wanted| {
        let &[_, address] = words.as_chunks().0.iter().find(|[tag, _]| *tag == wanted)?;
        // The loader adds the bias to these addresses in place, but may not have reached this object yet.
        Some(if address < bias { address.wrapping_add(bias) } else { address })
    };
    Some(Tables { hash_table: table(DT_GNU_HASH)?, symbols: table(DT_SYMTAB)?, strings: table(DT_STRTAB)? })
}
