//! Keeps each hook where libc's own function is in the loader's search, and nowhere else.
//!
//! A preloaded symbol comes before every library's. So it also catches references that libc would never have got: those
//! to another library's `pause` or to its wrapper of `read`, and weak ones to a function that this libc lacks.

use core::sync::atomic::Ordering::Relaxed;

use forkline_wire::symbol::Name;

use super::hook::{Hooks, LibcHook};
use crate::interpose::elf::{self, Dynamic, Object, Reference, Symbol};
use crate::interpose::rebind::rebind;
use crate::sys;

/// The most hooks that all families together may have.
pub const MAX_HOOKS: usize = 256;

/// A set of hooks, by their places in the list of all hooks.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Set([u64; MAX_HOOKS / 64]);

impl Set {
    /// Adds the hooks that pass `test`. Every program runs this as it loads, and `fold` compiles to one tight loop for
    /// each family, where `for` would ask at each step which family it is in.
    fn with_all(self, hooks: impl Hooks, test: impl Fn(usize, LibcHook) -> bool) -> Self {
        hooks.enumerate().fold(self, |mut set, (index, hook)| {
            if test(index, hook) {
                set.0[index % MAX_HOOKS / 64] |= 1 << (index % 64);
            }
            set
        })
    }

    fn contains(&self, index: usize) -> bool {
        self.0[index % MAX_HOOKS / 64] >> (index % 64) & 1 == 1
    }
}

/// Looks up each hook's next definition. Call it before libc's symbols are changed, or a hook would call a replacement.
#[inline(never)]
pub fn resolve_all(hooks: impl Hooks) {
    for hook in hooks {
        hook.next_address();
    }
}

/// Withdraws each hook that libc lacks, or that a library before libc defines.
///
/// Call it once every library is relocated, and before their constructors run.
pub fn withdraw_misplaced(hooks: impl Hooks) {
    let Some(own) = elf::own_symbols() else { return };
    let set = find_misplaced(hooks.clone(), &own);
    if set == Set::default() {
        return;
    }
    withdraw(hooks, set, &own);
}

#[cold]
#[inline(never)]
fn withdraw(hooks: impl Hooks, set: Set, own: &Dynamic) {
    let misplaced = hooks.clone().enumerate().filter_map(|(index, hook)| set.contains(index).then_some(hook));
    elf::for_each_object(&mut |object| {
        if object.is_payload() {
            hide(object, own, misplaced.clone());
        }
    });
    elf::for_each_object(&mut |object| correct_references(object, misplaced.clone()));
    // A wrapper finds libc's function with `dlsym`, so the hook now belongs in libc's table.
    resolve_all(hooks);
    install_in_libc(misplaced);
}

fn find_misplaced(hooks: impl Hooks, own: &Dynamic) -> Set {
    let (mut in_libc, mut shadowed) = (Set::default(), Set::default());
    for library in elf::libc_libraries() {
        in_libc = in_libc.with_all(hooks.clone(), |_, hook| library.has_hash_of(hook.name));
    }
    for library in elf::libraries_before_libc() {
        let is_defined = |_, hook: LibcHook| library.has_hash_of(hook.name) && defines(&library, hook.name);
        shadowed = shadowed.with_all(hooks.clone(), is_defined);
    }
    Set::default().with_all(hooks, |index, hook| {
        (shadowed.contains(index) || !in_libc.contains(index)) && defines(own, hook.name)
    })
}

#[inline(never)]
fn defines(library: &Dynamic, name: &Name) -> bool {
    library.definitions_named(name.bytes()).next().is_some()
}

/// The hooks with this name. Two versions of one name may be different functions.
fn named(hooks: &impl Hooks, name: &[u8]) -> impl Iterator<Item = LibcHook> {
    /// Not inlined, since walking the list takes much code.
    #[inline(never)]
    fn nth(hooks: &impl Hooks, name: &[u8], n: usize) -> Option<LibcHook> {
        hooks.clone().filter(|hook| hook.name.bytes() == name).nth(n)
    }

    (0..).map_while(move |n| nth(hooks, name, n))
}

/// Hides the hooks' symbols from the loader's later searches.
fn hide(payload: &Object, own: &Dynamic, hooks: impl Hooks) {
    // SAFETY: the payload is relocated, and its symbol table is writable while the closure runs.
    unsafe {
        payload.with_writable(own.symbol_bytes(), || {
            for hook in hooks {
                for symbol in own.definitions_named(hook.name.bytes()) {
                    symbol.hide();
                }
            }
        });
    }
}

/// Binds again each reference that the loader has bound to one of these hooks.
fn correct_references(user: &Object, hooks: impl Hooks) {
    let (Some(symbols), false) = (user.dynamic(), user.is_payload()) else { return };
    for reference in symbols.references() {
        // SAFETY: the object is relocated.
        let bound = unsafe { reference.bound_address() };
        if bound.is_some_and(|address| !sys::own_pages().contains(&address)) {
            continue;
        }
        let versions = || named(&hooks, reference.symbol.name());
        let bound_hook = versions().find(|hook| Some(hook.entry) == bound);
        let Some(hook) = bound_hook.or_else(|| versions().next()) else { continue };
        if reference.is_copy() || !elf::is_defined_before_payload(hook.name) {
            bind_past_payload(user, &reference, hook);
        }
    }
}

fn bind_past_payload(user: &Object, reference: &Reference, hook: LibcHook) {
    let (name, version) = (hook.name.bytes(), hook.version);
    // The hook has glibc's versions, so a versioned reference that was bound to it asks for glibc's function.
    let suits = |symbol: Symbol| !reference.symbol.has_version() || symbol.suits_glibc_reference();
    let library = elf::libraries_after_payload().find(|library| library.definition(name, version).is_some_and(suits));
    let definition = library.as_ref().and_then(|library| library.definition(name, version));
    // SAFETY: both objects are relocated, and the loader would have found this definition without the payload.
    unsafe { user.with_writable(reference.bytes(), || reference.bind(definition)) };
}

/// Puts these hooks in libc's own symbol table, and in the slots that are bound to libc's functions already.
///
/// Call [`resolve_all`] on every hook first.
pub fn install_in_libc(hooks: impl Hooks) {
    for hook in hooks.clone() {
        // If libc's symbol leads to the payload, an earlier install or `--hook` has taken it, and `next` is right.
        if let Some(function) = elf::libc_function(hook.name.bytes(), hook.version)
            && !sys::own_pages().contains(&function)
        {
            hook.next.store(function, Relaxed);
        }
    }
    let is_wanted = |name: &[u8]| named(&hooks, name).next().is_some();
    let replace = |name: &[u8], function| {
        let hook = named(&hooks, name).find(|hook| hook.next_address() == Some(function))?;
        Some(hook.entry)
    };
    elf::for_each_object(&mut |object| {
        if elf::is_libc(object.file_name()) && hooks.clone().any(|hook| hook.next_address().is_some()) {
            rebind(object, is_wanted, replace);
        }
    });
}
