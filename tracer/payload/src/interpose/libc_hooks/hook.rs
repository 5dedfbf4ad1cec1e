//! The descriptor of one hooked libc function.

use core::sync::atomic::AtomicUsize;

use forkline_wire::symbol::Name;

use crate::interpose::elf::{self, Version};
use crate::sys::libc;

const ENOSYS: isize = 38;

/// No hook passes on more arguments than this, or anything but integers and pointers.
pub type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> isize;

/// Describes one hook. It is built where it is needed, since a static table of pointers would cost every program in the
/// tree a relocation for each.
#[derive(Clone, Copy)]
pub struct LibcHook {
    pub name: &'static Name,
    pub version: Version,
    /// The address of the payload's function.
    pub entry: usize,
    /// The address of the definition that the hook passes calls on to, or 0 until that has been looked up.
    pub next: &'static AtomicUsize,
    /// Whether an attach puts the hook in libc's place.
    pub is_installed_at_attach: bool,
}

/// A list of hooks that can be walked again and again, always in the same order.
pub trait Hooks: Iterator<Item = LibcHook> + Clone {}

impl<T: Iterator<Item = LibcHook> + Clone> Hooks for T {}

/// The descriptor of the hook `$entry`, which is exported as `$name`. Use it in one place for each hook.
macro_rules! libc_hook {
    ($name:literal => $entry:path) => {{
        // In .data, so that a program's first call dirties no page of .bss.
        #[unsafe(link_section = ".data")]
        static NEXT: core::sync::atomic::AtomicUsize = core::sync::atomic::AtomicUsize::new(0);
        LibcHook::new(const { &forkline_wire::symbol::Name::new($name) }, $entry as *const () as usize, &NEXT)
    }};
}
pub(crate) use libc_hook;

impl LibcHook {
    #[inline(always)]
    pub fn new(name: &'static Name, entry: usize, next: &'static AtomicUsize) -> Self {
        Self { name, version: Version::Default, entry, next, is_installed_at_attach: true }
    }

    #[inline(always)]
    pub(super) fn next_address(self) -> Option<usize> {
        elf::cached(self.next, || elf::next_function(self.name.bytes(), self.version))
    }

    /// The definition to pass a call on to. There is none only if the payload could not withdraw the hook, and the
    /// call then fails with `ENOSYS`.
    #[inline(always)]
    pub fn next(self) -> Function {
        match self.next_address() {
            // SAFETY: the address is that of a function, which may be given more arguments than it takes.
            Some(address) => unsafe { core::mem::transmute::<usize, Function>(address) },
            None => missing,
        }
    }
}

extern "C" fn missing(_: usize, _: usize, _: usize, _: usize, _: usize, _: usize, _: usize) -> isize {
    libc::to_libc_result(-ENOSYS)
}
