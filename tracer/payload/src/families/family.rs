//! What a family of hooks tells the rest of the payload, and what it is told.

use crate::interpose::elf::Object;
use crate::interpose::libc_hooks::Hooks;
use crate::runtime::abi::Config;

/// A family's callbacks. They are dispatched statically, so the list of families needs no table and no relocation.
///
/// There is no callback for a fork, since a raw one runs no handler. State that a child must not use is tagged with the
/// process's ring token or its pid.
pub trait Family {
    /// The libc functions for which the family exports a hook.
    fn libc_hooks() -> impl Hooks {
        core::iter::empty()
    }

    /// Whether the user's options need [`Self::on_library`].
    fn wants_libraries() -> bool {
        false
    }

    /// Whether [`Self::on_library`] may replace functions of libc's.
    fn may_rebind_libc() -> bool {
        false
    }

    /// Called for every loaded object whenever libraries may have been loaded, so mostly for objects seen before.
    /// `is_new` is set for one that is known to have just been loaded.
    fn on_library(_object: &Object, _is_new: bool) {}

    /// An attach is about to switch to the options in `_new`. The family forgets what it did for the last recording.
    fn reset(_new: &Config) {}

    /// An attach has installed the libc hooks and scanned the libraries. The loader is still locked.
    fn on_attach() {}

    /// An attach has unlocked the loader, so the family may load libraries and start threads.
    fn after_attach() {}
}

/// Joins families into one, as nested pairs.
macro_rules! family_list {
    ($last:ty,) => { $last };
    ($first:ty, $($rest:ty,)+) => { ($first, family_list![$($rest,)+]) };
}
pub(crate) use family_list;

impl<A: Family, B: Family> Family for (A, B) {
    fn libc_hooks() -> impl Hooks {
        A::libc_hooks().chain(B::libc_hooks())
    }

    fn wants_libraries() -> bool {
        A::wants_libraries() || B::wants_libraries()
    }

    fn may_rebind_libc() -> bool {
        A::may_rebind_libc() || B::may_rebind_libc()
    }

    fn on_library(object: &Object, is_new: bool) {
        if A::wants_libraries() {
            A::on_library(object, is_new);
        }
        if B::wants_libraries() {
            B::on_library(object, is_new);
        }
    }

    fn reset(new: &Config) {
        A::reset(new);
        B::reset(new);
    }

    fn on_attach() {
        A::on_attach();
        B::on_attach();
    }

    fn after_attach() {
        A::after_attach();
        B::after_attach();
    }
}
