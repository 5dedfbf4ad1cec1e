//! An object's references to symbols, which the loader has bound.

use core::ops::Range;

use super::dynamic::Symbol;
use crate::arch::Relocation;

/// A relocation that names a symbol.
pub struct Reference<'a> {
    pub(super) kind: Relocation,
    pub(super) place: *mut usize,
    pub(super) addend: usize,
    pub symbol: Symbol<'a>,
}

impl Reference<'_> {
    pub fn is_copy(&self) -> bool {
        self.kind == Relocation::Copy
    }

    /// The word that holds the symbol's address, if the reference is a plain pointer such as a GOT entry.
    pub fn slot(&self) -> Option<*mut usize> {
        (self.kind == Relocation::Address && self.addend == 0).then_some(self.place)
    }

    /// What the loader wrote to.
    pub fn bytes(&self) -> Range<usize> {
        let len = if self.is_copy() { self.symbol.size() } else { size_of::<usize>() };
        self.place as usize..self.place as usize + len
    }

    /// The address that the loader bound, or `None` for a copy relocation.
    ///
    /// # Safety
    /// The object has been relocated.
    pub unsafe fn bound_address(&self) -> Option<usize> {
        // SAFETY: the place is within the object, and the loader has filled it in.
        (self.kind == Relocation::Address).then(|| unsafe { self.place.read_unaligned() }.wrapping_sub(self.addend))
    }

    /// Does what the loader does for this definition, or for a weak reference that has none.
    ///
    /// # Safety
    /// Its [`Self::bytes`] are writable, and both objects have been relocated.
    pub unsafe fn bind(&self, definition: Option<Symbol>) {
        // SAFETY: the caller has made the bytes writable. A copy stays within the sizes of both symbols.
        unsafe {
            match (self.kind, definition) {
                (Relocation::Address, _) => {
                    let address = definition.map_or(0, |symbol| symbol.resolve());
                    self.place.write_unaligned(address.wrapping_add(self.addend));
                }
                (Relocation::Copy, Some(symbol)) => {
                    self.place
                        .cast::<u8>()
                        .copy_from(symbol.address() as *const u8, symbol.size().min(self.symbol.size()));
                }
                (Relocation::Copy, None) => {}
            }
        }
    }
}
