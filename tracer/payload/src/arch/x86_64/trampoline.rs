//! Code to which the tracer diverts a thread at a system call, and which then returns to the program.
//!
//! `syscall` overwrites rcx, so the way back may use it: a `ret` would trip a shadow stack.

use core::arch::global_asm;

use crate::arch::trampoline::TRAMPOLINE_ALIGNMENT;

// At the system call, the frame's seventh word leads to nine words that end with the return address, and the red zone
// follows.
global_asm!(
    r#"
    .pushsection .text.forkline_trampoline,"ax",@progbits
    .globl forkline_trampoline, forkline_trampoline_after_syscall, forkline_trampoline_end
    .hidden forkline_trampoline, forkline_trampoline_after_syscall, forkline_trampoline_end
    .balign {alignment}
forkline_trampoline:
    .cfi_startproc
    .cfi_undefined rip
2:  pop rax; pop rdi; pop rsi; pop rdx; pop r10; pop r8; pop r9
    // DW_CFA_def_cfa_expression: *(rsp + 48) + 200
    .cfi_escape 0x0f, 6, 0x77, 48, 0x06, 0x23, 0xc8, 0x01
    .cfi_offset rip, -136
    syscall
forkline_trampoline_after_syscall:
    pop rcx
    .cfi_undefined rip
    test rax, rax; jle 4f
    jrcxz 4f
    mov eax, [rcx]
4:  pop rcx; pop rdx
    test rax, rax; jle 3f
    add edx, eax; mov [rcx], edx
3:  pop rcx; cmp rax, rcx
    pop rcx; pop rdx; pop rdi
    je 2b
    and rax, rcx; cmovz rax, rdx
    mov rsp, rdi
    pop rcx; test rcx, rcx; cmovnz rax, rcx
    pop rdi; pop rsi; pop rdx; pop r10; pop r8; pop r9
    popfq; pop rcx
    lea rsp, [rsp + 128]
    jmp rcx
    .cfi_endproc
forkline_trampoline_end:
    .popsection
    "#,
    alignment = const TRAMPOLINE_ALIGNMENT,
);

/// Defines code for a child at the end of its fork. It calls `handler`, and then jumps to the address that the tracer
/// put in rcx. It saves every register but r11, which `syscall` has clobbered already. The payload has no AVX in it, so
/// the xmm registers are enough.
macro_rules! diverted_entry {
    ($(#[$meta:meta])* $name:ident => $handler:path) => {
        $(#[$meta])*
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                r#"
                lea rsp, [rsp - 128]
                pushfq
                .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, rbp
                    push \register
                .endr
                mov rbp, rsp; and rsp, -16; sub rsp, 256
                .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
                    movaps [rsp + 16 * \n], xmm\n
                .endr
                call {handler}
                .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
                    movaps xmm\n, [rsp + 16 * \n]
                .endr
                mov rsp, rbp
                .irp register, rbp, r10, r9, r8, rdi, rsi, rdx, rcx, rax
                    pop \register
                .endr
                popfq
                lea rsp, [rsp + 128]
                jmp rcx
                "#,
                handler = sym $handler,
            )
        }
    };
}
pub(crate) use diverted_entry;
