//! The machine code that records a call and its return.
//!
//! It saves only the low halves of the vector registers. The payload has no AVX in it, and calls nothing that has, so
//! the upper halves stay as they are.

/// The distance from one thunk to the next, and from one call site's stub to the next.
pub const THUNK_BYTES: usize = 16;

/// Defines the thunks and the call sites' stubs.
///
/// A thunk calls `enter(index, &return_address)`, which returns the function and then a site's stub or 0. A site's stub
/// calls the function, then `leave(address of the return address)`, and returns to its entry in `return_addresses`.
// r10 and r11 are free at a call through the loader, whose own stubs overwrite them.
macro_rules! define_thunks {
    (
        thunks: $thunks:expr, sites: $sites:expr,
        enter: $enter:path, leave: $leave:path, return_addresses: $table:path
    ) => {
        crate::arch::common::declare_thunks!();

        core::arch::global_asm!(
            r#"
            .pushsection .text.forkline_thunks,"ax",@progbits
            .globl forkline_thunks, forkline_sites
            .hidden forkline_thunks, forkline_sites

            .macro forkline_open_frame bytes
                push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16
                mov rbp, rsp; .cfi_def_cfa_register rbp
                and rsp, -16; sub rsp, \bytes
            .endm
            .macro forkline_close_frame
                leave; .cfi_def_cfa rsp, 8; .cfi_restore rbp
            .endm

        forkline_enter:
            .cfi_startproc
            forkline_open_frame 192
            .irp n, 0, 1, 2, 3, 4, 5, 6, 7
                movaps [rsp + 16 * \n], xmm\n
            .endr
            mov [rsp + 128], rdi; mov [rsp + 136], rsi; mov [rsp + 144], rdx; mov [rsp + 152], rcx
            mov [rsp + 160], r8; mov [rsp + 168], r9; mov [rsp + 176], rax
            mov edi, r11d; lea rsi, [rbp + 8]
            call {enter}
            mov r11, rax; mov r10, rdx
            mov rdi, [rsp + 128]; mov rsi, [rsp + 136]; mov rdx, [rsp + 144]; mov rcx, [rsp + 152]
            mov r8, [rsp + 160]; mov r9, [rsp + 168]; mov rax, [rsp + 176]
            .irp n, 0, 1, 2, 3, 4, 5, 6, 7
                movaps xmm\n, [rsp + 16 * \n]
            .endr
            forkline_close_frame
            test r10, r10; jnz 2f
            jmp r11
            // The site's own call replaces this return address, so arguments on the stack stay where they are.
        2:  add rsp, 8; .cfi_def_cfa_offset 0
            jmp r10
            .cfi_endproc

        forkline_leave:
            .cfi_startproc
            forkline_open_frame 48
            movaps [rsp], xmm0; movaps [rsp + 16], xmm1; mov [rsp + 32], rax; mov [rsp + 40], rdx
            lea rdi, [rbp + 8]
            call {leave}
            movaps xmm0, [rsp]; movaps xmm1, [rsp + 16]; mov rax, [rsp + 32]; mov rdx, [rsp + 40]
            forkline_close_frame
            ret
            .cfi_endproc

            .balign 16
        forkline_thunks:
            .cfi_startproc
            .set forkline_index, 0
            .rept {thunks}
                .byte 0x41, 0xbb; .long forkline_index      // mov r11d, index
                .byte 0xe9; .long forkline_enter - . - 4    // jmp
                .fill 5, 1, 0xcc
                .set forkline_index, forkline_index + 1
            .endr
            .cfi_endproc

            // A site's stub has no frame. Unwinders tell frames apart by address, so it claims one of 8 bytes, and
            // gives the caller's stack pointer separately. Its return address is found through the offset in its
            // `push`:
            // stub = rip & -16; address = stub + 9 + *(u32 *)(stub + 5).
        forkline_sites:
            .cfi_startproc
            .cfi_escape 0x14, 7, 1
            .cfi_escape 0x10, 16, 13, 0x80, 0, 0x09, 0xf0, 0x1a, 0x12, 0x23, 5, 0x94, 4, 0x22, 0x23, 9
            .set forkline_index, 0
            .rept {sites}
                call r11
                .byte 0xff, 0x35; .long {return_addresses} + 8 * forkline_index - . - 4    // push
                .byte 0xe9; .long forkline_leave - . - 4                                   // jmp
                .fill 2, 1, 0xcc
                .set forkline_index, forkline_index + 1
            .endr
            .cfi_endproc
            .popsection
            "#,
            enter = sym $enter,
            leave = sym $leave,
            return_addresses = sym $table,
            thunks = const $thunks,
            sites = const $sites,
        );
    };
}
pub(crate) use define_thunks;
