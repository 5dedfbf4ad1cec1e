//! The machine code that records a call and its return.

pub const THUNK_BYTES: usize = 16;

// A call leaves no return address on the stack here, so both handlers are given the place where the thunk saves it:
// 8 bytes below the caller's stack pointer.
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
            .balign 16
        forkline_enter:
            .cfi_startproc
            "#,
            crate::arch::aarch64::open_frame!(16),
            r#"
            .cfi_def_cfa_register x29
            sub sp, sp, #208
            stp q0, q1, [sp]; stp q2, q3, [sp, #32]; stp q4, q5, [sp, #64]; stp q6, q7, [sp, #96]
            stp x0, x1, [sp, #128]; stp x2, x3, [sp, #144]; stp x4, x5, [sp, #160]; stp x6, x7, [sp, #176]
            str x8, [sp, #192]
            mov w0, w17; add x1, x29, #8
            bl {enter}
            mov x16, x0; mov x17, x1
            ldr x8, [sp, #192]
            ldp x0, x1, [sp, #128]; ldp x2, x3, [sp, #144]; ldp x4, x5, [sp, #160]; ldp x6, x7, [sp, #176]
            ldp q0, q1, [sp]; ldp q2, q3, [sp, #32]; ldp q4, q5, [sp, #64]; ldp q6, q7, [sp, #96]
            mov sp, x29; .cfi_def_cfa_register sp
            "#,
            crate::arch::aarch64::close_frame!(16),
            r#"
            cbnz x17, 2f
            br x16
        2:  br x17
            .cfi_endproc

            // x17 is the address of the site's last word.
        forkline_leave:
            .cfi_startproc
            .cfi_undefined x30
            ldrsw x16, [x17]; ldr x30, [x17, x16]
            "#,
            crate::arch::aarch64::open_frame!(96),
            r#"
            stp x0, x1, [sp, #16]; stp q0, q1, [sp, #32]; stp q2, q3, [sp, #64]
            add x0, sp, #88
            bl {leave}
            ldp x0, x1, [sp, #16]; ldp q0, q1, [sp, #32]; ldp q2, q3, [sp, #64]
            "#,
            crate::arch::aarch64::close_frame!(96),
            r#"
            ret
            .cfi_endproc

            .balign 16
        forkline_thunks:
            .cfi_startproc
            .set forkline_index, 0
            .rept {thunks}
                mov w17, #forkline_index; b forkline_enter; udf #0; udf #0
                .set forkline_index, forkline_index + 1
            .endr
            .cfi_endproc

            // A site's stub has no frame. Unwinders tell frames apart by address, so it claims one of 8 bytes, and
            // gives the caller's stack pointer separately. Its return address is found from the one that leads to it,
            // which may be signed:
            // last = (x30 & 0xffff_ffff_fff0) + 12; address = last + *(u32 *)last.
        forkline_sites:
            .cfi_startproc
            .cfi_def_cfa_offset 8
            .cfi_escape 0x16, 31, 2, 0x8f, 0
            .cfi_escape 0x10, 30, 18, 0x8e, 0, 0x0e, 0xf0, 0xff, 0xff, 0xff, 0xff, 0xff, 0, 0
            .cfi_escape 0x1a, 0x23, 12, 0x12, 0x94, 4, 0x22
            .set forkline_index, 0
            .rept {sites}
                blr x16; adr x17, . + 8; b forkline_leave
                .long {return_addresses} + 8 * forkline_index - .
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
