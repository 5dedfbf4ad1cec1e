//! Finds the function at an address in a module.

use std::borrow::Cow;
use std::cmp::Reverse;

use forkline_tracer::machine_code::plt_slot;
use object::NativeEndian;
use object::elf::{self, Rela64, Sym64};
use rustc_hash::FxHashMap;

use super::elf::text_at;
use super::headers::{ENDIAN, Headers, entries};
use super::symbol_data::{RawSymbols, SymbolData};

/// How far back to look for a function that has other symbols inside it.
const MAX_NESTED_SYMBOLS: usize = 16;
const MAX_STUB_NAMES_BYTES: usize = 16 << 20;

#[derive(Clone, Copy)]
struct Symbol {
    start: u64,
    /// 0 if the symbol does not say.
    len: u32,
    name_offset: u32,
}

#[derive(Default)]
pub struct SymbolTable {
    /// In order of address, with one for each.
    symbols: Vec<Symbol>,
    strings: Vec<u8>,
    /// Whether local functions have symbols too.
    is_full: bool,
}

impl SymbolTable {
    pub fn new(mut data: SymbolData, headers: &Headers) -> Self {
        let functions = |raw: &RawSymbols| {
            let mut found: Vec<_> = raw.entries().iter().filter(|symbol| is_function(symbol, headers)).collect();
            found.sort_unstable_by_key(|symbol| symbol.st_value.get(ENDIAN));
            let aliases = found.chunk_by(|left, right| left.st_value.get(ENDIAN) == right.st_value.get(ENDIAN));
            aliases.filter_map(|aliases| choose(aliases, &raw.strings)).collect::<Vec<_>>()
        };
        // `strip --keep-symbol` and the like leave a `.symtab` with less than `.dynsym` has.
        let exported = functions(&data.dynamic);
        let full = data.full.take().map(|full| (functions(&full), full.strings));
        let mut table = match full.filter(|(symbols, _)| symbols.len() >= exported.len()) {
            Some((symbols, strings)) => Self { symbols, strings, is_full: true },
            None => Self { symbols: exported, strings: data.dynamic.strings.clone(), is_full: false },
        };
        table.add_plt_stubs(&data);
        table
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.symbols[..]) + self.strings.len()
    }

    /// The symbol's address and name. `function_start` is what the unwind tables say.
    pub fn find(&self, address: u64, function_start: Option<u64>) -> Option<(u64, Cow<'_, str>)> {
        let before = &self.symbols[..self.symbols.partition_point(|symbol| symbol.start <= address)];
        let mut nearest = before.iter().rev().take(MAX_NESTED_SYMBOLS);
        let sized = nearest.find(|symbol| address - symbol.start < u64::from(symbol.len));
        // Assembly often gives no size. Such a symbol reaches to the next one, if no function could lie between.
        let reaches = |symbol: &&Symbol| function_start.map_or(self.is_full, |start| symbol.start >= start);
        let symbol = sized.or(before.last().filter(|symbol| symbol.len == 0).filter(reaches))?;
        Some((symbol.start, String::from_utf8_lossy(text_at(&self.strings, symbol.name_offset))))
    }

    fn add_plt_stubs(&mut self, data: &SymbolData) {
        let relocations: &[Rela64<NativeEndian>] = entries(&data.plt_relocations);
        let by_slot: FxHashMap<_, _> = relocations.iter().map(|entry| (entry.r_offset.get(ENDIAN), entry)).collect();
        let (mut stubs, mut names) = (Vec::new(), Vec::new());
        for (section, stub_bytes) in &data.plt {
            for (index, code) in section.bytes.chunks(*stub_bytes as usize).enumerate() {
                let start = section.address.wrapping_add(index as u64 * stub_bytes);
                let relocation = plt_slot(code, start).and_then(|slot| by_slot.get(&slot));
                if let Some(name) = relocation.and_then(|relocation| self.target_name(relocation, &data.dynamic))
                    && names.len() < MAX_STUB_NAMES_BYTES
                {
                    stubs.push(Symbol {
                        start,
                        len: code.len() as u32,
                        name_offset: (self.strings.len() + names.len()) as u32,
                    });
                    names.extend([name, b"@plt\0"].concat());
                }
            }
        }
        self.strings.extend(names);
        self.symbols.extend(stubs);
        self.symbols.sort_by_key(|symbol| symbol.start);
    }

    /// A relocation for one of the module's own indirect functions has the resolver's address, and no symbol.
    fn target_name<'a>(&'a self, relocation: &Rela64<NativeEndian>, dynamic: &'a RawSymbols) -> Option<&'a [u8]> {
        let name = match relocation.r_sym(ENDIAN, false) {
            0 => {
                let resolver = relocation.r_addend.get(ENDIAN) as u64;
                let index = self.symbols.binary_search_by_key(&resolver, |symbol| symbol.start).ok()?;
                text_at(&self.strings, self.symbols[index].name_offset)
            }
            index => text_at(&dynamic.strings, dynamic.entries().get(index as usize)?.st_name.get(ENDIAN)),
        };
        Some(without_version(name)).filter(|name| !name.is_empty())
    }
}

fn is_function(symbol: &Sym64<NativeEndian>, headers: &Headers) -> bool {
    matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_NOTYPE)
        && !symbol.st_shndx.get(ENDIAN).is_special()
        && headers.has_code_at(symbol.st_value.get(ENDIAN))
}

/// Picks the name that a programmer would have written from those of one address.
fn choose(aliases: &[&Sym64<NativeEndian>], strings: &[u8]) -> Option<Symbol> {
    let len = aliases.iter().map(|symbol| symbol.st_size.get(ENDIAN)).max()?;
    let named = aliases.iter().map(|symbol| (symbol, text_at(strings, symbol.st_name.get(ENDIAN))));
    let (best, _) = named.filter(|(_, name)| !name.is_empty()).min_by_key(|&(symbol, versioned)| {
        let name = without_version(versioned);
        let is_label = symbol.st_type() == elf::STT_NOTYPE;
        let is_internal = name.starts_with(b"__GI_") || name.ends_with(b".localalias");
        let is_old_version = versioned.len() > name.len() && !versioned[name.len()..].starts_with(b"@@");
        let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
        // Of public names the shortest is the usual one, as with `open64`. Of private ones perf takes the longest.
        let is_local = symbol.st_bind() == elf::STB_LOCAL;
        let public_len = if is_local && underscores > 0 { usize::MAX } else { name.len() };
        (is_label, is_internal, underscores, is_old_version, is_local, public_len, Reverse(name.len()), name)
    })?;
    let len = u32::try_from(len).unwrap_or(u32::MAX);
    Some(Symbol { start: best.st_value.get(ENDIAN), len, name_offset: best.st_name.get(ENDIAN) })
}

fn without_version(name: &[u8]) -> &[u8] {
    &name[..memchr::memchr(b'@', name).unwrap_or(name.len())]
}
