//! Keeps each stand-in where libc's own function is in the loader's search, and nowhere else.
//!
//! A preloaded symbol comes before every library's. So it also catches references that libc would never have got: those
//! to another library's `pause` or to its wrapper of `read`, and weak ones to a function that this libc lacks.

use core::sync::atomic::Ordering::Relaxed;

use super::{NEXT, StandIn};
use crate::elf::{self, Dynamic, Object, Reference, Symbol};
use crate::hooks;

/// A set of stand-ins.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Set([u64; 4]);

impl Set {
    fn insert_all(&mut self, is_member: impl Fn(StandIn) -> bool) {
        const { assert!(super::COUNT <= 256) };
        for StandIn(index) in StandIn::all().filter(|&stand_in| is_member(stand_in)) {
            self.0[index / 64 % 4] |= 1 << (index % 64);
        }
    }

    fn contains(&self, StandIn(index): StandIn) -> bool {
        self.0[index / 64 % 4] >> (index % 64) & 1 == 1
    }

    fn members(&self) -> impl Iterator<Item = StandIn> + Clone {
        StandIn::all().filter(|&stand_in| self.contains(stand_in))
    }
}

/// Call it once every library is relocated, and before their constructors run.
pub fn withdraw_misplaced() {
    let (mut in_libc, mut shadowed, mut misplaced) = (Set::default(), Set::default(), Set::default());
    for library in elf::libc_libraries() {
        in_libc.insert_all(|stand_in| library.has_hash_of(stand_in.name()));
    }
    for library in elf::libraries_before_libc() {
        let defines = |name: &[u8]| library.definitions_named(name).next().is_some();
        shadowed.insert_all(|stand_in| library.has_hash_of(stand_in.name()) && defines(stand_in.name().bytes()));
    }
    let Some(own) = elf::own_symbols() else { return };
    let is_exported = |stand_in: StandIn| own.definitions_named(stand_in.name().bytes()).next().is_some();
    misplaced.insert_all(|it| (shadowed.contains(it) || !in_libc.contains(it)) && is_exported(it));
    if misplaced == Set::default() {
        return;
    }
    elf::for_each_object(&mut |object| {
        if object.is_payload() {
            hide(object, &own, &misplaced)
        }
    });
    elf::for_each_object(&mut |object| correct_references(object, &misplaced));
    // A wrapper finds libc's function with `dlsym`, so the stand-in now belongs there.
    take_libcs_place(|stand_in| misplaced.contains(stand_in));
}

fn hide(payload: &Object, own: &Dynamic, stand_ins: &Set) {
    let symbols = stand_ins.members().flat_map(|stand_in| own.definitions_named(stand_in.name().bytes()));
    // SAFETY: the payload is relocated, and the table is writable meanwhile.
    unsafe { payload.with_writable(own.symbol_bytes(), || symbols.for_each(|symbol| symbol.hide())) };
}

/// Binds again what the loader has bound to these stand-ins.
fn correct_references(user: &Object, stand_ins: &Set) {
    let (Some(symbols), false) = (user.dynamic(), user.is_payload()) else { return };
    for reference in symbols.references() {
        // SAFETY: the object is relocated.
        let bound = unsafe { reference.bound_address() };
        if bound.is_some_and(|address| !elf::is_own_code(address)) {
            continue;
        }
        // Two versions of one name may be different functions.
        let named = || stand_ins.members().filter(|it| it.name().bytes() == reference.symbol.name());
        let stand_in = named().find(|it| Some(it.address()) == bound).or_else(|| named().next());
        if let Some(stand_in) = stand_in.filter(|it| reference.is_copy() || !elf::is_defined_before_us(it.name())) {
            rebind(user, &reference, stand_in);
        }
    }
}

fn rebind(user: &Object, reference: &Reference, stand_in: StandIn) {
    let (name, version) = (stand_in.name().bytes(), stand_in.version());
    // The stand-in has glibc's versions, so a reference that has one and came to it is to glibc's function.
    let suits = |symbol: Symbol| !reference.symbol.has_version() || symbol.suits_glibc_reference();
    let library = elf::libraries_after_us().find(|library| library.definition(name, version).is_some_and(suits));
    let definition = library.as_ref().and_then(|library| library.definition(name, version));
    // SAFETY: both objects are relocated, and this is the definition that the loader would have found without us.
    unsafe { user.with_writable(reference.bytes(), || reference.bind(definition)) };
}

/// Puts these stand-ins in libc's own symbol table, and in the slots that are bound to libc's functions already.
pub fn take_libcs_place(is_wanted: impl Fn(StandIn) -> bool) {
    let mut wanted = Set::default();
    wanted.insert_all(is_wanted);
    super::find_all_next();
    for stand_in in wanted.members() {
        let in_libc = elf::libc_function(stand_in.name().bytes(), stand_in.version());
        // One that is there already, or that `--hook` has taken, keeps the function that it had.
        if let (Some(function), Some(next)) = (in_libc.filter(|&it| !elf::is_own_code(it)), NEXT.get(stand_in.0)) {
            next.store(function, Relaxed);
        }
    }
    let named = |name: &[u8], stand_in: &StandIn| stand_in.name().bytes() == name;
    let replace = |name: &[u8], function| {
        wanted.members().find(|it| named(name, it) && it.next_address() == Some(function)).map(StandIn::address)
    };
    elf::for_each_object(&mut |object| {
        if elf::is_libc(object.file_name()) && wanted.members().any(|it| it.next_address().is_some()) {
            hooks::rebind(object, |name| wanted.members().any(|it| named(name, &it)), replace);
        }
    });
}
