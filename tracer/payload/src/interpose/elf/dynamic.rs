//! An object's dynamic symbols and relocations.

use core::ffi::c_char;
use core::ops::Range;

use forkline_wire::symbol::{Name, gnu_hash};

use super::reference::Reference;
use crate::arch;
use crate::sys::libc;

const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;
const DT_VERDEF: usize = 0x6fff_fffc;
const DT_RELACOUNT: usize = 0x6fff_fff9;
/// The bits of a symbol's `info` that are its type.
const TYPE_MASK: u8 = 0xf;
const STT_FUNC: u8 = 2;
const STT_GNU_IFUNC: u8 = 10;
const STO_AARCH64_VARIANT_PCS: u8 = 0x80;
const HIDDEN_VERSION: u16 = 0x8000;

/// `Elf64_Sym`
#[repr(C)]
struct RawSymbol {
    name: u32,
    info: u8,
    other: u8,
    section: u16,
    value: usize,
    size: usize,
}

/// `Elf64_Rela`
#[repr(C)]
struct RawRelocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

/// `Elf64_Verdef`. Its offsets count from itself.
#[repr(C)]
struct VersionDefinition {
    version_and_flags: u32,
    index: u16,
    name_count: u16,
    hash: u32,
    /// Leads to the offset of its name among the strings.
    names_offset: u32,
    next_offset: u32,
}

/// Which of a name's definitions is meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    Default,
    /// A version that only old programs ask for, or the default if there is no other.
    Old,
}

/// An object's dynamic section.
pub struct Dynamic {
    base: usize,
    entries: *const [usize; 2],
    symbols: *mut RawSymbol,
    strings: *const c_char,
    gnu_hash: Option<GnuHash>,
}

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    table: &'a Dynamic,
    index: usize,
}

fn sysv_hash(name: &[u8]) -> u32 {
    name.iter().fold(0, |hash: u32, &byte| {
        let hash = (hash << 4).wrapping_add(byte.into());
        (hash ^ hash >> 24 & 0xf0) & 0x0fff_ffff
    })
}

/// A `DT_GNU_HASH` table.
#[derive(Clone, Copy)]
struct GnuHash {
    buckets: &'static [u32],
    first_symbol: usize,
    hashes: *const u32,
}

impl GnuHash {
    /// The indexes of the symbols whose names have this hash.
    fn candidates(self, hash: u32) -> impl Iterator<Item = usize> {
        let first = (hash as usize).checked_rem(self.buckets.len()).and_then(|bucket| self.buckets.get(bucket));
        // SAFETY: each symbol in a chain has a hash, whose lowest bit marks the chain's end.
        let matches =
            move |&index: &usize| unsafe { *self.hashes.add(index.wrapping_sub(self.first_symbol)) } | 1 == hash | 1;
        self.chain(first.copied().unwrap_or(0)).filter(matches)
    }

    /// The indexes of the symbols in the bucket that begins with `first`.
    fn chain(&self, first: u32) -> impl Iterator<Item = usize> + use<> {
        let hashes = self.hashes.wrapping_sub(self.first_symbol);
        // SAFETY: each symbol in a chain has a hash, and the last one's is odd.
        let next = move |&index: &usize| (unsafe { *hashes.wrapping_add(index) } & 1 == 0).then_some(index + 1);
        core::iter::successors(Some(first as usize).filter(|&index| index != 0), next)
    }
}

impl Dynamic {
    /// # Safety
    /// `address` is the dynamic section of an object at `base`, which stays loaded while this is used.
    pub unsafe fn new(base: usize, address: usize) -> Option<Self> {
        let (symbols, strings) = (core::ptr::null_mut(), core::ptr::null());
        let mut dynamic = Self { base, entries: address as _, symbols, strings, gnu_hash: None };
        (dynamic.symbols, dynamic.strings) = (dynamic.address(DT_SYMTAB)? as _, dynamic.address(DT_STRTAB)? as _);
        dynamic.gnu_hash = dynamic.find_gnu_hash();
        Some(dynamic)
    }

    fn value(&self, wanted: usize) -> Option<usize> {
        // SAFETY: the entries end with a tag of 0.
        let entries = (0..).map(|index| unsafe { self.entries.add(index).read() });
        entries.take_while(|&[tag, _]| tag != 0).find(|&[tag, _]| tag == wanted).map(|[_, value]| value)
    }

    /// glibc adds the base to these entries, and musl does not. Their size does not tell, since gVisor links its vDSO
    /// at the top of memory. But a table lies near the dynamic section.
    fn address(&self, tag: usize) -> Option<usize> {
        let value = self.value(tag)?;
        [value, value.wrapping_add(self.base)].into_iter().min_by_key(|address| address.abs_diff(self.entries as usize))
    }

    fn find_gnu_hash(&self) -> Option<GnuHash> {
        let header = self.address(DT_GNU_HASH)? as *const [u32; 4];
        // SAFETY: the header gives the sizes of the filter and of the buckets that follow it.
        unsafe {
            let [buckets, first_symbol, filter_words, _] = header.read().map(|number| number as usize);
            let start = header.add(1).cast::<u64>().add(filter_words).cast::<u32>();
            Some(GnuHash {
                buckets: core::slice::from_raw_parts(start, buckets),
                first_symbol,
                hashes: start.add(buckets),
            })
        }
    }

    fn symbol_count(&self) -> usize {
        match (self.gnu_hash, self.address(DT_HASH)) {
            (Some(hash), _) => {
                hash.buckets.iter().max().and_then(|&last| hash.chain(last).last()).map_or(0, |index| index + 1)
            }
            // SAFETY: a `DT_HASH` table has the count as its second word.
            (None, Some(hash)) => (unsafe { *(hash as *const u32).add(1) }) as usize,
            (None, None) => 0,
        }
    }

    pub fn symbol_bytes(&self) -> Range<usize> {
        self.symbols as usize..self.symbols.wrapping_add(self.symbol_count()) as usize
    }

    /// The functions that the object exports.
    pub fn functions(&self) -> impl Iterator<Item = Symbol<'_>> {
        (0..self.symbol_count()).map(|index| Symbol { table: self, index }).filter(Symbol::is_function)
    }

    /// The indexes of the symbols that may have this name, in an object that has only a `DT_HASH` table.
    fn sysv_candidates(&self, name: &[u8]) -> impl Iterator<Item = usize> + use<> {
        let table = self.gnu_hash.is_none().then(|| self.address(DT_HASH)).flatten().unwrap_or(0) as *const u32;
        // SAFETY: the table is the counts of buckets and of links, and then the buckets and the links.
        let word = move |index: usize| unsafe { *table.add(index) } as usize;
        let buckets = if table.is_null() { 0 } else { word(0) };
        let first = (buckets > 0).then(|| word(2 + sysv_hash(name) as usize % buckets));
        core::iter::successors(first, move |&index| Some(word(2 + buckets + index))).take_while(|&index| index != 0)
    }

    /// Whether the object seems to define the name. With a `DT_GNU_HASH` table, this compares only hashes.
    pub fn has_hash_of(&self, name: &Name) -> bool {
        match self.gnu_hash {
            Some(table) => table.candidates(name.gnu_hash()).next().is_some(),
            None => self.definitions_named(name.bytes()).next().is_some(),
        }
    }

    /// Each version of the name, whether it is a function or data.
    pub fn definitions_named(&self, name: &[u8]) -> impl Iterator<Item = Symbol<'_>> {
        let hashed = self.gnu_hash.map(|table| table.candidates(gnu_hash(name))).into_iter().flatten();
        let candidates = hashed.chain(self.sysv_candidates(name)).map(|index| Symbol { table: self, index });
        candidates.filter(move |symbol| symbol.is_defined() && symbol.name() == name)
    }

    pub fn functions_named(&self, name: &[u8]) -> impl Iterator<Item = Symbol<'_>> {
        self.definitions_named(name).filter(Symbol::is_function)
    }

    #[inline(never)]
    pub fn definition(&self, name: &[u8], version: Version) -> Option<Symbol<'_>> {
        let mut default = None;
        for symbol in self.definitions_named(name) {
            match symbol.is_old_version() {
                true if version == Version::Old => return Some(symbol),
                true => {}
                false => default = Some(symbol),
            }
        }
        default
    }

    /// The relocations that take the address or the contents of a symbol.
    pub fn references(&self) -> impl Iterator<Item = Reference<'_>> {
        let table = |address, bytes| match (self.address(address), self.value(bytes)) {
            // SAFETY: the dynamic section says that this is a table of relocations.
            (Some(address), Some(bytes)) => unsafe {
                core::slice::from_raw_parts(address as *const RawRelocation, bytes / size_of::<RawRelocation>())
            },
            _ => &[],
        };
        let with_symbols = table(DT_RELA, DT_RELASZ).get(self.value(DT_RELACOUNT).unwrap_or(0)..).unwrap_or(&[]);
        with_symbols.iter().chain(table(DT_JMPREL, DT_PLTRELSZ)).filter_map(|raw| {
            Some(Reference {
                kind: arch::Relocation::of_type(raw.kind)?,
                place: self.base.wrapping_add(raw.offset) as *mut usize,
                addend: raw.addend as usize,
                symbol: Symbol { table: self, index: raw.symbol as usize },
            })
        })
    }
}

impl<'a> Symbol<'a> {
    fn raw(&self) -> RawSymbol {
        // SAFETY: every index comes from the object's own tables.
        unsafe { self.table.symbols.add(self.index).read() }
    }

    /// Loaders pass over a symbol whose value is 0.
    fn is_defined(&self) -> bool {
        let raw = self.raw();
        raw.section != 0 && raw.value != 0
    }

    /// A function with a vector calling convention does not count: its callers rely on registers that a hook changes.
    fn is_function(&self) -> bool {
        let raw = self.raw();
        self.is_defined()
            && [STT_FUNC, STT_GNU_IFUNC].contains(&(raw.info & TYPE_MASK))
            && raw.other & STO_AARCH64_VARIANT_PCS == 0
    }

    pub(super) fn size(&self) -> usize {
        self.raw().size
    }

    pub fn name(&self) -> &'a [u8] {
        // SAFETY: the name is an offset into the table of C strings.
        unsafe { libc::narrow_text(self.table.strings.add(self.raw().name as usize)) }.bytes
    }

    fn version_entry(&self) -> u16 {
        // SAFETY: the table has an entry for each symbol.
        self.table.address(DT_VERSYM).map_or(0, |table| unsafe { *(table as *const u16).add(self.index) })
    }

    /// Whether only a program that asks for this very version gets it.
    pub fn is_old_version(&self) -> bool {
        self.version_entry() >= HIDDEN_VERSION
    }

    pub fn has_version(&self) -> bool {
        // Indexes 0 and 1 stand for local and global symbols that have none.
        self.version_entry() & !HIDDEN_VERSION > 1
    }

    /// Whether a reference to glibc's function of this name would take this definition.
    pub fn suits_glibc_reference(&self) -> bool {
        let Some(mut at) = self.table.address(DT_VERDEF).filter(|_| self.has_version()) else { return true };
        // SAFETY: `DT_VERDEF` is a list of definitions, each of which has a name.
        unsafe {
            loop {
                let definition = &*(at as *const VersionDefinition);
                if definition.index == self.version_entry() & !HIDDEN_VERSION || definition.next_offset == 0 {
                    let name = *((at + definition.names_offset as usize) as *const u32);
                    return libc::narrow_text(self.table.strings.add(name as usize)).bytes.starts_with(b"GLIBC_");
                }
                at += definition.next_offset as usize;
            }
        }
    }

    /// The address of the function, or of its resolver if it is an indirect function.
    pub fn address(&self) -> usize {
        self.table.base.wrapping_add(self.raw().value)
    }

    /// The address that the loader would bind a reference to.
    ///
    /// # Safety
    /// The object has been relocated.
    pub unsafe fn resolve(&self) -> usize {
        if self.raw().info & TYPE_MASK != STT_GNU_IFUNC {
            return self.address();
        }
        // SAFETY: the symbol is an indirect function, in a relocated object.
        unsafe { arch::call_resolver(self.address()) }
    }

    /// Makes the loader pass over this symbol.
    ///
    /// # Safety
    /// The table is writable.
    pub unsafe fn hide(&self) {
        // SAFETY: the index is within the table, which the caller has made writable.
        unsafe { (*self.table.symbols.add(self.index)).value = 0 };
    }

    /// # Safety
    /// The table is writable, and `function` can replace this one.
    pub unsafe fn point_to(&self, function: usize) {
        let raw = self.raw();
        let changed =
            RawSymbol { info: raw.info & !TYPE_MASK | STT_FUNC, value: function.wrapping_sub(self.table.base), ..raw };
        // SAFETY: the index is within the table, which the caller has made writable.
        unsafe { self.table.symbols.add(self.index).write(changed) };
    }
}
