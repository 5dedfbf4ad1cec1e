//! Replaces functions that a library exports.
//!
//! The library's own symbol table is changed, so the loader does the rest by its usual rules of scope and version: for
//! lazy binding, for `dlsym`, and for libraries that come later. Only what it has bound already is changed by hand.

use crate::elf::{self, Dynamic, Object, Symbol};
use crate::stand_ins;

/// `replace` takes a name and its function, and must give the same answer each time. Functions that have been
/// replaced already are left alone. `object` is one that the loader has finished relocating.
pub fn rebind(
    object: &Object,
    is_wanted: impl Fn(&[u8]) -> bool,
    mut replace: impl FnMut(&[u8], usize) -> Option<usize>,
) {
    let (Some(exports), extent) = (object.dynamic(), object.extent()) else { return };
    // After an attach, libc's blocking functions are the payload's, and `--hook` must still come before those.
    let is_its = |address: usize| object.contains(address) || stand_ins::is_timed_stand_in(address);
    let is_original = |symbol: &Symbol| is_its(symbol.address()) && !super::is_thunk(symbol.address());
    let pending = || exports.functions().filter(|symbol| is_original(symbol) && is_wanted(symbol.name()));
    if pending().next().is_none() {
        return;
    }
    elf::for_each_object(&mut |user| {
        let imports = user.dynamic().filter(|_| !user.is_payload());
        // Most of a large library's slots lead back into it, and their names are not worth reading.
        let elsewhere = Some(user.extent()).filter(|its| !its.contains(&extent.start)).unwrap_or(0..0);
        for (slot, symbol) in
            imports.iter().flat_map(Dynamic::references).filter_map(|it| Some((it.slot()?, it.symbol)))
        {
            // SAFETY: a slot is readable, both objects are relocated, and the replacement stands in for what it held.
            unsafe {
                let bound = slot.read_unaligned();
                let name = (!elsewhere.contains(&bound)).then(|| symbol.name());
                let Some(name) = name.filter(|name| is_wanted(name)) else { continue };
                let is_bound_here = exports.functions_named(name).any(|it| is_original(&it) && it.resolve() == bound);
                if let Some(new) = is_bound_here.then(|| replace(name, bound)).flatten() {
                    user.with_writable(slot as usize..slot.add(1) as usize, || slot.write_unaligned(new));
                }
            }
        }
    });
    // SAFETY: the object is relocated, and each replacement stands in for its function.
    unsafe {
        object.with_writable(exports.symbol_bytes(), || {
            for symbol in pending() {
                replace(symbol.name(), symbol.resolve()).inspect(|&new| symbol.point_to(new));
            }
        });
    }
}
