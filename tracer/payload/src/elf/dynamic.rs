//! An object's dynamic symbols and relocations.

use core::ffi::c_char;
use core::ops::Range;

use crate::{arch, libc};

const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;
const DT_RELACOUNT: usize = 0x6fff_fff9;
const STT_FUNC: u8 = 2;
const STT_GNU_IFUNC: u8 = 10;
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
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

pub struct Dynamic {
    base: usize,
    entries: *const [usize; 2],
    symbols: *mut RawSymbol,
    strings: *const c_char,
}

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    table: &'a Dynamic,
    index: usize,
}

pub fn gnu_hash(name: &[u8]) -> u32 {
    name.iter().fold(5381, |code: u32, &byte| code.wrapping_mul(33).wrapping_add(byte.into()))
}

/// A `DT_GNU_HASH` table.
struct GnuHash {
    buckets: &'static [u32],
    first_symbol: usize,
    hashes: *const u32,
}

impl GnuHash {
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
        let mut it = Self { base, entries: address as _, symbols: core::ptr::null_mut(), strings: core::ptr::null() };
        (it.symbols, it.strings) = (it.address(DT_SYMTAB)? as _, it.address(DT_STRTAB)? as _);
        Some(it)
    }

    fn value(&self, wanted: usize) -> Option<usize> {
        // SAFETY: the entries end with a tag of 0.
        let entries = (0..).map(|index| unsafe { self.entries.add(index).read() });
        entries.take_while(|&[tag, _]| tag != 0).find(|&[tag, _]| tag == wanted).map(|[_, value]| value)
    }

    /// glibc adds the base to these entries, and musl does not.
    fn address(&self, tag: usize) -> Option<usize> {
        self.value(tag).map(|value| if value < self.base { value.wrapping_add(self.base) } else { value })
    }

    fn gnu_hash(&self) -> Option<GnuHash> {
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
        match (self.gnu_hash(), self.address(DT_HASH)) {
            (Some(hash), _) => {
                hash.buckets.iter().max().and_then(|&last| hash.chain(last).last()).map_or(0, |it| it + 1)
            }
            // SAFETY: the older kind of table has the count as its second word.
            (None, Some(hash)) => (unsafe { *(hash as *const u32).add(1) }) as usize,
            (None, None) => 0,
        }
    }

    pub fn symbol_bytes(&self) -> Range<usize> {
        self.symbols as usize..self.symbols.wrapping_add(self.symbol_count()) as usize
    }

    /// Those that it exports.
    pub fn functions(&self) -> impl Iterator<Item = Symbol<'_>> {
        (0..self.symbol_count()).map(|index| Symbol { table: self, index }).filter(Symbol::is_function)
    }

    /// Each version of it.
    pub fn functions_named(&self, name: &[u8]) -> impl Iterator<Item = Symbol<'_>> {
        let code = gnu_hash(name) as usize;
        let hash = self.gnu_hash();
        let unhashed = 0..if hash.is_none() { self.symbol_count() } else { 0 };
        let chain = hash.and_then(|hash| Some(hash.chain(*hash.buckets.get(code.checked_rem(hash.buckets.len())?)?)));
        let candidates = chain.into_iter().flatten().chain(unhashed).map(|index| Symbol { table: self, index });
        candidates.filter(move |symbol| symbol.is_function() && symbol.name() == name)
    }

    /// Where the loader puts the address of a symbol, and that symbol.
    pub fn slots(&self) -> impl Iterator<Item = (*mut usize, Symbol<'_>)> {
        let table = |address, bytes| match (self.address(address), self.value(bytes)) {
            // SAFETY: the dynamic section says that this is a table of relocations.
            (Some(address), Some(bytes)) => unsafe {
                core::slice::from_raw_parts(address as *const Relocation, bytes / size_of::<Relocation>())
            },
            _ => &[],
        };
        let with_symbols = table(DT_RELA, DT_RELASZ).get(self.value(DT_RELACOUNT).unwrap_or(0)..).unwrap_or(&[]);
        let all = with_symbols.iter().chain(table(DT_JMPREL, DT_PLTRELSZ));
        all.filter(|it| arch::ADDRESS_RELOCATIONS.contains(&it.kind) && it.addend == 0).map(|it| {
            (self.base.wrapping_add(it.offset) as *mut usize, Symbol { table: self, index: it.symbol as usize })
        })
    }
}

impl<'a> Symbol<'a> {
    fn raw(&self) -> RawSymbol {
        // SAFETY: every index comes from the object's own tables.
        unsafe { self.table.symbols.add(self.index).read() }
    }

    fn is_function(&self) -> bool {
        let raw = self.raw();
        raw.section != 0 && raw.value != 0 && [STT_FUNC, STT_GNU_IFUNC].contains(&(raw.info & 15))
    }

    pub fn name(&self) -> &'a [u8] {
        // SAFETY: it is an offset into the table of C strings.
        unsafe { libc::narrow_text(self.table.strings.add(self.raw().name as usize)) }.bytes
    }

    /// Whether only a program that asks for this very version gets it.
    pub fn is_old_version(&self) -> bool {
        // SAFETY: the table has an entry for each symbol.
        self.table.address(DT_VERSYM).is_some_and(|it| unsafe { *(it as *const u16).add(self.index) } >= HIDDEN_VERSION)
    }

    /// Of the function, or of the one that chooses it.
    pub fn address(&self) -> usize {
        self.table.base.wrapping_add(self.raw().value)
    }

    /// # Safety
    /// The object has been relocated.
    pub unsafe fn resolve(&self) -> usize {
        if self.raw().info & 15 != STT_GNU_IFUNC {
            return self.address();
        }
        // SAFETY: the loader would call it in the same way.
        unsafe { core::mem::transmute::<usize, extern "C" fn() -> usize>(self.address())() }
    }

    /// # Safety
    /// The table is writable, and `function` can stand in for this one.
    pub unsafe fn point_to(&self, function: usize) {
        let raw = self.raw();
        let changed =
            RawSymbol { info: raw.info & !15 | STT_FUNC, value: function.wrapping_sub(self.table.base), ..raw };
        // SAFETY: the caller's promise.
        unsafe { self.table.symbols.add(self.index).write(changed) };
    }
}
