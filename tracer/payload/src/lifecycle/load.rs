//! What happens as the payload and the target's libraries load.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use super::libraries;
use crate::families::Family;
use crate::interpose::{elf, libc_hooks};
use crate::runtime::{environment, fork, mailbox, ring, startup};
use crate::sys::libc;

/// The value of [`STARTS`] when the first library from `dlopen` starts: the payload and the program come before it.
const FIRST_DLOPEN: u64 = 2;

// In .data, so that loading dirties no page of .bss.
#[unsafe(link_section = ".data")]
static IS_INITIALIZED: AtomicBool = AtomicBool::new(false);
/// How many objects have started, counting from the payload, whose constructor runs after the other libraries'.
#[unsafe(link_section = ".data")]
static STARTS: AtomicU64 = AtomicU64::new(0);

pub extern "C" fn on_constructor<F: Family>() {
    initialize::<F>();
    STARTS.store(1, Relaxed);
    // A hook may have started the runtime before libc had set `environ`.
    if let Some(mailbox) = mailbox::get() {
        environment::remove_preload(mailbox);
    }
    libraries::scan::<F>(0);
}

/// Runs just before the constructors of each library, and of the program.
pub extern "C" fn on_library_start<F: Family>(address_in_library: usize) {
    initialize::<F>();
    if STARTS.load(Relaxed) > 0 && STARTS.fetch_add(1, Relaxed) == FIRST_DLOPEN {
        if let Some(mailbox) = mailbox::get() {
            mailbox.may_filter_unseen.store(1, Relaxed);
        }
        ring::acquire_early();
    }
    libraries::scan::<F>(address_in_library);
}

/// Runs once, after the loader has relocated the program and before any of the program's code.
fn initialize<F: Family>() {
    if IS_INITIALIZED.swap(true, Relaxed) {
        return;
    }
    let errno = libc::errno();
    startup::start();
    libc_hooks::withdraw_misplaced(F::libc_hooks());
    match mailbox::get() {
        Some(_) => fork::register_handler(),
        None => fork::register_handler_if_reentrant(),
    }
    if mailbox::get().is_some_and(|mailbox| mailbox.may_filter_unseen.load(Relaxed) != 0) || elf::has_other_libraries()
    {
        ring::acquire_early();
    }
    libc::set_errno(errno);
}
