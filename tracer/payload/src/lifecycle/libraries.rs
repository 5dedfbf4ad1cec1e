//! Shows the target's libraries to the families that hook functions in them.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::families::Family;
use crate::interpose::{elf, libc_hooks};
use crate::runtime::startup;
use crate::sys::libc;

/// Call it when libraries may have been loaded, while the loader lets no other thread load any.
///
/// `new_address` is 0, or an address in a library that is new even if it lies where an earlier one did.
pub fn scan<F: Family>(new_address: usize) {
    static HAS_RESOLVED_HOOKS: AtomicBool = AtomicBool::new(false);
    if !F::wants_libraries() {
        return;
    }
    let errno = libc::errno();
    startup::start();
    // The libc hooks must go on to libc's own functions, not to replacements, or a call would be recorded twice.
    if F::may_rebind_libc() && !HAS_RESOLVED_HOOKS.swap(true, Relaxed) {
        libc_hooks::resolve_all(F::libc_hooks());
    }
    elf::for_each_object(&mut |object| F::on_library(object, object.contains(new_address)));
    libc::set_errno(errno);
}
