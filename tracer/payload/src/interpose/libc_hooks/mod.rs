//! Hooks that the payload exports under the names of libc's functions. Each passes its call on to the next definition.

mod hook;
mod scope;

pub(crate) use self::hook::libc_hook;
pub use self::hook::{Function, Hooks, LibcHook};
#[cfg(test)]
pub use self::scope::MAX_HOOKS;
pub use self::scope::{install_in_libc, resolve_all, withdraw_misplaced};
