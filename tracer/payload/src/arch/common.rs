//! The parts of the interface that are the same on every CPU.

use core::arch::asm;

/// The working directory, in place of a descriptor.
pub const AT_FDCWD: usize = -100isize as usize;

/// The kernel puts more than this between a signal handler and what it interrupts: its saved registers.
pub const SIGNAL_FRAME_BYTES: usize = 1024;

/// An address that `mmap` picks fits in this many bits.
pub const ADDRESS_BITS: u32 = 48;

pub(super) const PR_GET_TSC: usize = 25;
const PR_SET_TSC: u32 = 26;
pub(super) const PR_TSC_SIGSEGV: usize = 2;

/// If this `prctl` call sets whether the thread may read the CPU's counter, returns whether it denies that.
pub fn prctl_denies_counter(option: u32, value: usize) -> Option<bool> {
    (option == PR_SET_TSC).then_some(value == PR_TSC_SIGSEGV)
}

/// What a relocation takes from its symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relocation {
    Address,
    Copy,
}

/// Keeps the compiler from assuming that a static still has the value that it was compiled with.
#[inline(always)]
pub fn opaque<T>(value: &'static T) -> &'static T {
    let mut address = core::ptr::from_ref(value).expose_provenance();
    // SAFETY: the empty code leaves the address as it was, so it still points to `value`.
    unsafe {
        asm!("/* {} */", inout(reg) address, options(pure, readonly, nostack, preserves_flags));
        &*core::ptr::with_exposed_provenance(address)
    }
}

/// Reserves zeroed room for a `$type` in each thread, under the hidden symbol `$symbol`.
///
/// Stable Rust has thread-local storage only in `std`. This uses the initial-exec model, which never allocates, unlike
/// `__tls_get_addr`.
macro_rules! define_tls {
    ($symbol:literal: $type:ty) => {
        core::arch::global_asm!(
            concat!(".pushsection .tbss.", $symbol, ",\"awT\",@nobits"),
            concat!(".globl ", $symbol),
            concat!(".hidden ", $symbol),
            ".balign {alignment}",
            concat!($symbol, ": .zero {size}"),
            ".popsection",
            alignment = const align_of::<$type>(),
            size = const size_of::<$type>(),
        );
    };
}
pub(crate) use define_tls;

/// Defines `first_thunk()` and `first_site()`, which give the addresses of the code from `define_thunks`.
macro_rules! declare_thunks {
    () => {
        unsafe extern "C" {
            safe static forkline_thunks: u8;
            safe static forkline_sites: u8;
        }

        #[inline(always)]
        fn first_thunk() -> usize {
            &raw const forkline_thunks as usize
        }

        #[inline(always)]
        fn first_site() -> usize {
            &raw const forkline_sites as usize
        }
    };
}
pub(crate) use declare_thunks;

/// Defines `stub_address(index)` for the stubs from `export_libc_stubs`, which are `$bytes` apart.
macro_rules! declare_libc_stubs {
    ($bytes:literal) => {
        fn stub_address(index: usize) -> usize {
            unsafe extern "C" {
                safe static forkline_libc_stubs: u8;
            }
            &raw const forkline_libc_stubs as usize + index * $bytes
        }
    };
}
pub(crate) use declare_libc_stubs;
