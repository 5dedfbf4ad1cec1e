//! The code that runs inside targets.
//!
//! The tracer's build script compiles it, with `--cfg in_target`, to a shared object that needs no other library, so
//! it loads under glibc and musl alike. Built by cargo as an ordinary library it exports no symbol, which lets the
//! tracer use [`abi`] and lets clippy and the unit tests see the rest.
//!
//! Nothing here panics, changes `errno`, or keeps a file descriptor, and only a process that starts CUDA gets a thread.
//! Once a thread has a lane, an event makes no system call and takes no lock.
//!
//! Imports run one way: `lifecycle` → `families` → `interpose` → `runtime` → `sys` → `arch`. This file lists the
//! families, and has the entry points that concern all of them.

#![cfg_attr(not(test), no_std)]
#![cfg_attr(not(in_target), allow(dead_code))]
#![warn(missing_docs)]
#![allow(clippy::result_large_err, clippy::large_enum_variant, reason = "there is no heap to box anything in")]

mod arch;
mod families;
mod interpose;
mod lifecycle;
mod runtime;
mod sys;

pub use self::arch::{TRAMPOLINE_ALIGNMENT, cpu_ticks, trampoline};
use self::families::{Family, family_list};
use self::interpose::libc_hooks::{Hooks, LibcHook, libc_hook};
use self::lifecycle::{attach, libraries, load};
pub use self::runtime::abi;
use self::sys::libc;

/// Each callback reaches the families in this order.
type Families = family_list![
    families::nvtx::Nvtx,
    families::cuda::Cuda,
    families::blocking::Blocking,
    // Before `Calls`, so that a function that both want is recorded as an OpenGL call.
    families::opengl::OpenGl,
    families::calls::Calls,
    families::python::Python,
    families::exec::Exec,
    Dlopen,
    families::safeguards::Safeguards,
];

#[cfg(in_target)]
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = load::on_constructor::<Families>;

// The writable data begins with that section. From the start of a page, it is one page for each program to copy.
// Priority 0 puts this before every entry, such as the one for aarch64's atomics: the loader would call any padding.
#[cfg(in_target)]
core::arch::global_asm!(".pushsection .init_array.00000, \"aw\"", ".balign 4096", ".popsection");

arch::pass_return_address!(
    /// Under glibc, every library calls this if anybody defines it, just before its constructors. It is meant for
    /// gprof. Here it reports each new library without a hook on `dlopen`, whose result depends on its caller.
    #[cfg_attr(in_target, unsafe(export_name = "__gmon_start__"))]
    gmon_start() => load::on_library_start::<Families>
);

/// [`abi::LATE_ENTRY`]
#[cfg_attr(in_target, unsafe(export_name = "InitializeInjectionLate"))]
unsafe extern "C" fn late_entry(request: *mut abi::LateRequest) {
    // SAFETY: only the tracer calls this, with a request that it has filled in.
    unsafe { attach::on_attach::<Families>(request) }
}

arch::export_ifunc!("InitializeInjectionLocked" => attach::with_loader_locked::<Families>);

/// Reports new libraries under musl, which has no `__gmon_start__` but whose `dlopen` does not depend on its caller.
struct Dlopen;

impl Family for Dlopen {
    fn libc_hooks() -> impl Hooks {
        core::iter::once(dlopen_hook())
    }
}

/// An attach leaves it out, since only programs that use glibc can be attached to.
fn dlopen_hook() -> LibcHook {
    LibcHook { is_installed_at_attach: false, ..libc_hook!("dlopen" => dlopen) }
}

arch::tail_call_result!(
    #[cfg_attr(in_target, unsafe(export_name = "dlopen"))]
    dlopen => choose_dlopen
);

extern "C" fn choose_dlopen() -> usize {
    if libc::is_glibc() { dlopen_hook().next() as usize } else { dlopen_and_scan as *const () as usize }
}

unsafe extern "C" fn dlopen_and_scan(path: usize, flags: usize) -> isize {
    // SAFETY: the target's own arguments are passed on unchanged.
    let handle = unsafe { dlopen_hook().next()(path, flags, 0, 0, 0, 0, 0) };
    libraries::scan::<Families>(0);
    handle
}

/// The optimiser removes every path to this, and a test checks that it did.
#[cfg(in_target)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    arch::trap()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_libc_hooks_fit_in_a_set() {
        assert!(Families::libc_hooks().count() <= interpose::libc_hooks::MAX_HOOKS);
    }
}
