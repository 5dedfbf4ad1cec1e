//! Ways into the payload that must leave the caller's stack as it is.

/// Defines a hook for a function of no argument or one, which calls `handler` with that and with the address that it
/// will return to.
macro_rules! with_caller {
    ($(#[$meta:meta])* $name:ident() => $handler:ident) => {
        $crate::arch::with_caller!($(#[$meta])* $name, "mov rdi, [rsp]", $handler);
    };
    ($(#[$meta:meta])* $name:ident(_) => $handler:ident) => {
        $crate::arch::with_caller!($(#[$meta])* $name, "mov rsi, [rsp]", $handler);
    };
    ($(#[$meta:meta])* $name:ident, $pass:literal, $handler:ident) => {
        $(#[$meta])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name(_: usize, _: usize, _: usize, _: usize) -> u32 {
            core::arch::naked_asm!(".cfi_startproc", $pass, "jmp {}", ".cfi_endproc", sym $handler)
        }
    };
}
pub(crate) use with_caller;

/// Defines a hook that passes its integer arguments to `choose`, and jumps with them to the address that it returns.
/// The function there sees the hook's caller as its own.
macro_rules! jump_to_result {
    ($(#[$meta:meta])* $name:ident => $choose:path) => {
        $(#[$meta])*
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() {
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
pub(crate) use jump_to_result;

/// The payload's stand-in for the blocking function at this index.
pub fn osrt_stub(index: usize) -> usize {
    unsafe extern "C" {
        safe static forkline_osrt_stubs: u8;
    }
    &raw const forkline_osrt_stubs as usize + 16 * index
}
