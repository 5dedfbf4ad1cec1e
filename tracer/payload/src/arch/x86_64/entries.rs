//! Entry points that must leave the caller's stack as it is.

/// Defines a hook for a function of no argument or one. It jumps to `handler`, with the hook's return address as one
/// more argument.
macro_rules! pass_return_address {
    ($(#[$meta:meta])* $name:ident() => $handler:path) => {
        $(#[$meta])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(".cfi_startproc", "mov rdi, [rsp]", "jmp {}", ".cfi_endproc", sym $handler)
        }
    };
    ($(#[$meta:meta])* $name:ident(_) => $handler:path) => {
        $(#[$meta])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name(_: usize, _: usize, _: usize, _: usize) -> u32 {
            core::arch::naked_asm!(".cfi_startproc", "mov rsi, [rsp]", "jmp {}", ".cfi_endproc", sym $handler)
        }
    };
}
pub(crate) use pass_return_address;

/// Defines a hook that passes its integer arguments to `choose`, and jumps with them to the address that `choose`
/// returns. The function at that address sees the hook's caller as its own.
macro_rules! tail_call_result {
    ($(#[$meta:meta])* $name:ident => $choose:path) => {
        $(#[$meta])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "sub rsp, 56", ".cfi_def_cfa_offset 64",
                "mov [rsp], rdi", "mov [rsp + 8], rsi", "mov [rsp + 16], rdx",
                "mov [rsp + 24], rcx", "mov [rsp + 32], r8", "mov [rsp + 40], r9",
                "call {}",
                "mov r11, rax", "xor eax, eax",
                "mov rdi, [rsp]", "mov rsi, [rsp + 8]", "mov rdx, [rsp + 16]",
                "mov rcx, [rsp + 24]", "mov r8, [rsp + 32]", "mov r9, [rsp + 40]",
                "add rsp, 56", ".cfi_def_cfa_offset 8",
                "jmp r11",
                ".cfi_endproc",
                sym $choose,
            )
        }
    };
}
pub(crate) use tail_call_result;

/// Defines a hook for a function of one argument and then any number of pointers, like `execl`. It calls `handler` with
/// the first argument and the address of the rest, which it lays end to end.
macro_rules! gather_arguments {
    ($(#[$meta:meta])* $name:ident => $handler:path) => {
        $(#[$meta])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "pop r11", ".cfi_def_cfa_offset 0", ".cfi_register rip, r11",
                ".irp register, r9, r8, rcx, rdx, rsi, r11",
                "push \\register", ".cfi_adjust_cfa_offset 8",
                ".endr",
                ".cfi_offset rip, -48",
                "lea rsi, [rsp + 8]",
                "call {}",
                "mov r11, [rsp]", "mov [rsp + 40], r11", ".cfi_offset rip, -8",
                "add rsp, 40", ".cfi_def_cfa_offset 8",
                "ret",
                ".cfi_endproc",
                sym $handler,
            )
        }
    };
}
pub(crate) use gather_arguments;

/// Defines `count` entry points for functions of up to five integers, and `$name(index)`, which gives their addresses.
/// Each jumps to `handler`, with its index as a sixth argument.
macro_rules! indexed_entries {
    ($name:ident[$count:expr] => $handler:path) => {
        fn $name(index: usize) -> usize {
            const ENTRY_BYTES: usize = 11;

            // SAFETY: each entry is a whole function, and the handler returns to its caller.
            #[unsafe(naked)]
            extern "C" fn entries() {
                core::arch::naked_asm!(
                    r#"
                    .cfi_startproc
                    .set forkline_entry, 0
                    .rept {count}
                        .byte 0x41, 0xb9; .long forkline_entry    // mov r9d, index
                        .byte 0xe9; .long {handler} - . - 4       // jmp
                        .set forkline_entry, forkline_entry + 1
                    .endr
                    .cfi_endproc
                    "#,
                    count = const $count,
                    handler = sym $handler,
                )
            }

            entries as *const () as usize + index * ENTRY_BYTES
        }
    };
}
pub(crate) use indexed_entries;
