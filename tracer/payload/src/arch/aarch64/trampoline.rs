//! Code to which the tracer diverts a thread at a system call, and which then returns to the program.
//!
//! A system call preserves every register here, but a jump back needs one. It takes x16, which linkers may overwrite at
//! any call and which no wrapper of a system call uses. A `ret` needs no landing pad. The flags are never touched.

use core::arch::global_asm;

use crate::arch::trampoline::TRAMPOLINE_ALIGNMENT;

// The stack pointer stays at the start of the step. The step's last word leads to ten words, of which the ninth is the
// return address, and 16 spare bytes follow. x30 still belongs to the caller, so x16 is the return column.
global_asm!(
    r#"
    .pushsection .text.forkline_trampoline,"ax",@progbits
    .irp label, forkline_trampoline, forkline_trampoline_after_syscall, forkline_trampoline_end
        .globl \label; .hidden \label
    .endr
    .balign {alignment}
forkline_trampoline:
    .cfi_startproc
    .cfi_return_column x16
    // DW_CFA_def_cfa_expression: *(sp + 104) + 96
    .cfi_escape 0x0f, 6, 0x8f, 0xe8, 0x00, 0x06, 0x23, 96
    .cfi_offset x16, -32
2:  ldp x8, x0, [sp]; ldp x1, x2, [sp, #16]; ldp x3, x4, [sp, #32]; ldr x5, [sp, #48]
    svc #0
forkline_trampoline_after_syscall:
    ldp x1, x2, [sp, #56]
    .cfi_undefined x16
    ldp x3, x4, [sp, #72]; ldp x5, x8, [sp, #88]
    tbnz x0, #63, 4f; cbz x0, 4f
    cbz x1, 3f
    ldr w0, [x1]
3:  add w3, w3, w0; str w3, [x2]
4:  eor x4, x4, x0; cbnz x4, 5f
    add sp, sp, #112; b 2b
5:  ldr x16, [sp, #104]; mov sp, x16
    ldr x1, [sp]; and x0, x0, x5
    cbnz x0, 6f; mov x0, x8
6:  cbz x1, 7f; mov x0, x1
7:  ldp x1, x2, [sp, #16]; ldp x3, x4, [sp, #32]; ldp x5, x8, [sp, #48]; ldr x16, [sp, #64]
    add sp, sp, #96
    ret x16
    .cfi_endproc
forkline_trampoline_end:
    .popsection
    "#,
    alignment = const TRAMPOLINE_ALIGNMENT,
);

// The tracer puts the address to go on from in x16. A system call has already dropped what SVE adds to the vectors.
macro_rules! diverted_entry {
    ($(#[$meta:meta])* $name:ident => $handler:path) => {
        $(#[$meta])*
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                r#"
                sub sp, sp, #16
                .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
                    stp x\n, x16, [sp, #-16]!
                .endr
                mrs x0, nzcv; stp x17, x18, [sp, #-16]!; stp x0, x30, [sp, #-16]!
                .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
                    str q\n, [sp, #-16]!
                .endr
                bl {handler}
                .irp n, 31,30,29,28,27,26,25,24,23,22,21,20,19,18,17,16,15,14,13,12,11,10,9,8,7,6,5,4,3,2,1,0
                    ldr q\n, [sp], #16
                .endr
                ldp x0, x30, [sp], #16; ldp x17, x18, [sp], #16; msr nzcv, x0
                .irp n, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0
                    ldp x\n, x16, [sp], #16
                .endr
                add sp, sp, #16
                ret x16
                "#,
                handler = sym $handler,
            )
        }
    };
}
pub(crate) use diverted_entry;
