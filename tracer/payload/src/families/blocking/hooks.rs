//! The exported hook of each function in the table.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use forkline_wire::osrt::{self, Blocks, Export, FUNCTIONS, Function};

use super::call::Call;
use super::{readiness, timing};
use crate::arch::{self, LibcObject};
use crate::interpose::elf::Version;
use crate::interpose::libc_hooks::{Hooks, LibcHook};
use crate::runtime::config;
use crate::sys::libc;

/// For any other function, the place of a seventh argument may be past the end of the stack.
const WITH_SEVEN_ARGUMENTS: usize = osrt::id_of("__recvfrom_chk");

/// [`LibcHook::next`], by the function's id.
static NEXT: [AtomicUsize; FUNCTIONS.len()] = [const { AtomicUsize::new(0) }; FUNCTIONS.len()];

macro_rules! export_stubs {
    ($(
        $name:literal: $blocks:ident $(($argument:literal))?, $action:ident $(($($index:literal),*))?
        $(, since $since:literal)? $(, moved $moved:literal)? $(, export $export:ident)?;
    )*) => {
        arch::export_libc_stubs!(
            on_call,
            [
                LockMutex => on_lock,
                UnlockMutex => on_unlock,
                LockRw => on_rwlock,
                UnlockRw => on_rwlock_unlock,
                Notify => on_notify,
            ];
            $($name $action $(since $since)? $(moved $moved)? $(export $export)?;)*
        );
    };
}
forkline_wire::with_osrt_functions!(export_stubs);

pub fn stub_addresses() -> Range<usize> {
    stub_address(0)..stub_address(FUNCTIONS.len())
}

pub fn all() -> impl Hooks {
    let is_installed_at_attach = config::get().osrt;
    let exported = FUNCTIONS.iter().zip(&NEXT).enumerate().filter(|(_, (function, _))| function.export != Export::None);
    exported.map(move |(id, (function, next))| LibcHook { is_installed_at_attach, ..hook(id, function, next) })
}

#[inline(always)]
fn hook(id: usize, function: &'static Function, next: &'static AtomicUsize) -> LibcHook {
    let version = if function.export == Export::Old { Version::Old } else { Version::Default };
    LibcHook { version, ..LibcHook::new(&function.name, stub_address(id), next) }
}

/// Most calls to a lock have nothing to time and nobody to wake. For those, each of these handlers only reads the lock
/// and jumps to libc.
macro_rules! lock_handlers {
    ($($handler:ident unless $is_contended:ident,)*) => {$(
        /// # Safety
        /// As for [`on_call`], and the function takes at most three arguments, of which the first is such a lock.
        unsafe extern "C" fn $handler(a: usize, b: usize, c: usize, _: usize, _: usize, id: usize) -> isize {
            // SAFETY: a stub passes the id of its own row, and the target's arguments are passed on unchanged.
            unsafe {
                let next = NEXT.get_unchecked(id).load(Relaxed);
                if next == 0 || LibcObject::new(a, libc::is_glibc()).$is_contended() {
                    return on_contended(a, b, c, id);
                }
                core::mem::transmute::<usize, extern "C" fn(usize, usize, usize) -> isize>(next)(a, b, c)
            }
        }
    )*};
}

lock_handlers! {
    on_lock unless mutex_is_locked,
    on_unlock unless mutex_has_waiters,
    on_rwlock unless rwlock_is_held,
    on_rwlock_unlock unless rwlock_has_waiters,
    on_notify unless condition_may_have_waiters,
}

/// Keeps the stack frame out of the lock handlers.
///
/// # Safety
/// As for [`on_call`].
#[inline(never)]
unsafe extern "C" fn on_contended(a: usize, b: usize, c: usize, id: usize) -> isize {
    // SAFETY: the function takes no more arguments than these.
    unsafe { on_call(a, b, c, 0, 0, 0, id, core::ptr::null()) }
}

/// # Safety
/// These are the target's own arguments for the function with this id.
#[inline(never)]
#[allow(clippy::too_many_arguments, reason = "it stands in for any function")]
unsafe extern "C" fn on_call(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
    id: usize,
    seventh: *const usize,
) -> isize {
    // SAFETY: a stub passes the id of its own row, and the target's arguments are passed on unchanged.
    unsafe {
        let function = FUNCTIONS.get_unchecked(id);
        let next = hook(id, function, NEXT.get_unchecked(id)).next();
        let g = if id == WITH_SEVEN_ARGUMENTS { seventh.read() } else { 0 };
        let make = || next(a, b, c, d, e, f, g);
        let is_timed = readiness::may_block(function.blocks, [a, b, c, d, e]);
        if !is_timed && !matches!(function.blocks, Blocks::Never | Blocks::OnLockCommand) {
            return make();
        }
        timing::run(id, function.blocks, is_timed, Call::new(function.action, [a, b, c, d, e, f]), make)
    }
}
