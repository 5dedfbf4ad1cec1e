//! The exported hook of each blocking function.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;

use forkline_wire::osrt::{Export, FUNCTIONS, Function};

use super::{readiness, timing};
use crate::arch;
use crate::interpose::elf::Version;
use crate::interpose::libc_hooks::{Hooks, LibcHook};
use crate::runtime::config;

/// [`LibcHook::next`], by the function's id.
static NEXT: [AtomicUsize; FUNCTIONS.len()] = [const { AtomicUsize::new(0) }; FUNCTIONS.len()];

macro_rules! export_stubs {
    ($(
        $name:literal: $blocks:ident $(($argument:literal))?
        $(, since $since:literal)? $(, moved $moved:literal)? $(, export $export:ident)?;
    )*) => {
        arch::export_libc_stubs!(on_call; $($name $(since $since)? $(moved $moved)? $(export $export)?;)*);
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

/// # Safety
/// These are the target's own arguments for the function with this id.
unsafe extern "C" fn on_call(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, id: usize) -> isize {
    // SAFETY: a stub passes the id of its own row, and the target's arguments are passed on unchanged.
    unsafe {
        let function = FUNCTIONS.get_unchecked(id);
        let next = hook(id, function, NEXT.get_unchecked(id)).next();
        let call = || next(a, b, c, d, e, f, 0);
        if readiness::may_block(function.blocks, [a, b, c, d, e]) {
            timing::time(id, function.blocks, call)
        } else {
            call()
        }
    }
}
