//! Replaces functions that a library exports.
//!
//! The library's own symbol table is changed, so the loader does the rest by its usual rules of scope and version: for
//! lazy binding, for `dlsym`, and for libraries that come later. Only what it has bound already is changed by hand.

use core::ops::Range;

use super::elf::{self, Object, Symbol};
use super::thunks;

/// Replaces each function of `object` whose name is wanted, unless it has been replaced already.
///
/// `replace` takes a name and its function, and must give the same answer each time. The loader has finished
/// relocating `object`.
pub fn rebind(object: &Object, is_wanted: impl Fn(&[u8]) -> bool, replace: impl FnMut(&[u8], usize) -> Option<usize>) {
    rebind_over(object, 0..0, is_wanted, replace);
}

/// Like [`rebind`], but also replaces functions whose symbols lead to `earlier_hooks`.
pub fn rebind_over(
    object: &Object,
    earlier_hooks: Range<usize>,
    is_wanted: impl Fn(&[u8]) -> bool,
    mut replace: impl FnMut(&[u8], usize) -> Option<usize>,
) {
    let (Some(exports), extent) = (object.dynamic(), object.extent()) else { return };
    let is_original = |symbol: &Symbol| {
        let address = symbol.address();
        (object.contains(address) || earlier_hooks.contains(&address)) && !thunks::is_thunk(address)
    };
    let pending = || exports.functions().filter(|symbol| is_original(symbol) && is_wanted(symbol.name()));
    if pending().next().is_none() {
        return;
    }
    elf::for_each_object(&mut |user| {
        let Some(imports) = user.dynamic().filter(|_| !user.is_payload()) else { return };
        // Most of a large library's slots lead back into it, and their names are not worth reading.
        let skipped = Some(user.extent()).filter(|own| !own.contains(&extent.start)).unwrap_or(0..0);
        for reference in imports.references() {
            let Some(slot) = reference.slot() else { continue };
            // SAFETY: a slot is readable, both objects are relocated, and the new function can replace the old.
            unsafe {
                let bound = slot.read_unaligned();
                if skipped.contains(&bound) {
                    continue;
                }
                let name = reference.symbol.name();
                if is_wanted(name)
                    && exports.functions_named(name).any(|symbol| is_original(&symbol) && symbol.resolve() == bound)
                    && let Some(new) = replace(name, bound)
                {
                    user.with_writable(slot as usize..slot.add(1) as usize, || slot.write_unaligned(new));
                }
            }
        }
    });
    // SAFETY: the object is relocated, and each new function can replace the old.
    unsafe {
        object.with_writable(exports.symbol_bytes(), || {
            for symbol in pending() {
                if let Some(new) = replace(symbol.name(), symbol.resolve()) {
                    symbol.point_to(new);
                }
            }
        });
    }
}
