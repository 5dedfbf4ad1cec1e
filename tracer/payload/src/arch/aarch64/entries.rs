//! Entry points that must leave the caller's stack as it is.

macro_rules! pass_return_address {
    ($(#[$meta:meta])* $name:ident() => $handler:path) => {
        $(#[$meta])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(".cfi_startproc", "mov x0, x30", "b {}", ".cfi_endproc", sym $handler)
        }
    };
    ($(#[$meta:meta])* $name:ident(_) => $handler:path) => {
        $(#[$meta])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name(_: usize, _: usize, _: usize, _: usize) -> u32 {
            core::arch::naked_asm!(".cfi_startproc", "mov x1, x30", "b {}", ".cfi_endproc", sym $handler)
        }
    };
}
pub(crate) use pass_return_address;

/// The instructions that begin a function with a frame of `$bytes`, at the bottom of which is its frame record.
macro_rules! open_frame {
    ($bytes:literal) => {
        concat!(
            "stp x29, x30, [sp, #-",
            $bytes,
            "]!; .cfi_def_cfa_offset ",
            $bytes,
            "\n",
            ".cfi_offset x29, -",
            $bytes,
            "; .cfi_offset x30, 8 - ",
            $bytes,
            "; mov x29, sp"
        )
    };
}
pub(crate) use open_frame;

macro_rules! close_frame {
    ($bytes:literal) => {
        concat!("ldp x29, x30, [sp], #", $bytes, "; .cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30")
    };
}
pub(crate) use close_frame;

macro_rules! tail_call_result {
    ($(#[$meta:meta])* $name:ident => $choose:path) => {
        $(#[$meta])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                crate::arch::aarch64::open_frame!(80),
                "stp x0, x1, [sp, #16]; stp x2, x3, [sp, #32]; stp x4, x5, [sp, #48]; stp x6, x7, [sp, #64]",
                "bl {}",
                "mov x16, x0",
                "ldp x0, x1, [sp, #16]; ldp x2, x3, [sp, #32]; ldp x4, x5, [sp, #48]; ldp x6, x7, [sp, #64]",
                crate::arch::aarch64::close_frame!(80),
                "br x16",
                ".cfi_endproc",
                sym $choose,
            )
        }
    };
}
pub(crate) use tail_call_result;

// The seven arguments that are in registers go at the top of the frame, just below the rest.
macro_rules! gather_arguments {
    ($(#[$meta:meta])* $name:ident => $handler:path) => {
        $(#[$meta])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                crate::arch::aarch64::open_frame!(80),
                "str x1, [sp, #24]; stp x2, x3, [sp, #32]; stp x4, x5, [sp, #48]; stp x6, x7, [sp, #64]",
                "add x1, sp, #24",
                "bl {}",
                crate::arch::aarch64::close_frame!(80),
                "ret",
                ".cfi_endproc",
                sym $handler,
            )
        }
    };
}
pub(crate) use gather_arguments;

macro_rules! indexed_entries {
    ($name:ident[$count:expr] => $handler:path) => {
        fn $name(index: usize) -> usize {
            // SAFETY: each pair of instructions is a whole function, and the handler returns to its caller.
            #[unsafe(naked)]
            extern "C" fn entries() {
                core::arch::naked_asm!(
                    ".cfi_startproc; .set forkline_entry, 0",
                    ".rept {count}",
                    "mov x5, #forkline_entry; b {handler}; .set forkline_entry, forkline_entry + 1",
                    ".endr",
                    ".cfi_endproc",
                    count = const $count,
                    handler = sym $handler,
                )
            }

            entries as *const () as usize + index * 8
        }
    };
}
pub(crate) use indexed_entries;
