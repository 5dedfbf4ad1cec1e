//! Ways into the payload that must leave the caller's stack as it is.

use core::arch::naked_asm;
use core::ffi::c_int;

use super::nr;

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

/// Defines a hook for a function of two arguments, which jumps to the address that `choose` returns. The function
/// there sees the hook's caller as its own.
macro_rules! jump_to_result {
    ($(#[$meta:meta])* $name:ident => $choose:ident) => {
        $(#[$meta])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "push rdi", "push rsi", "push rax", ".cfi_def_cfa_offset 32",
                "call {}",
                "pop rsi", "pop rsi", "pop rdi", ".cfi_def_cfa_offset 8",
                "jmp rax",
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

/// Stands in for libc's `syscall`, to see the four calls that matter. The rest must find the stack as libc leaves
/// it, since some return on another stack or twice.
#[unsafe(naked)]
#[cfg_attr(in_target, unsafe(export_name = "syscall"))]
pub unsafe extern "C" fn syscall_hook() {
    naked_asm!(
        ".cfi_startproc",
        "cmp edi, {seccomp_number}", "je {watched}",
        "cmp edi, {prctl_number}", "je {watched}",
        "cmp edi, {ptrace_number}", "je {watched}",
        "cmp edi, {futex_number}", "je {futex}",
        "mov rax, rdi", "mov rdi, rsi", "mov rsi, rdx", "mov rdx, rcx", "mov r10, r8", "mov r8, r9", "mov r9, [rsp + 8]",
        "syscall",
        "cmp rax, -4095", "jae 2f",
        "ret",
        "2:", "mov rdi, rax", "jmp {to_libc_result}",
        ".cfi_endproc",
        seccomp_number = const nr::SECCOMP,
        prctl_number = const nr::PRCTL,
        ptrace_number = const nr::PTRACE,
        futex_number = const nr::FUTEX,
        futex = sym crate::osrt::futex,
        watched = sym watched_syscall,
        to_libc_result = sym crate::libc::to_libc_result,
    )
}

unsafe extern "C" fn watched_syscall(number: c_int, a: usize, b: usize, c: usize, d: usize, e: usize) -> isize {
    // SAFETY: it is the target's own call.
    crate::libc::to_libc_result(unsafe {
        match number as usize {
            nr::PTRACE => crate::tracers::ptrace([a, b, c, d, 0, 0]),
            number => crate::seccomp::watch(number, [a, b, c, d, e, 0]),
        }
    })
}
