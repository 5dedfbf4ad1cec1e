//! The memory functions that the compiler calls.

core::arch::global_asm!(
    r#"
    .pushsection .text.forkline_memory,"ax",@progbits
    .irp name, memcpy, memmove, memset, memcmp, bcmp, strlen
        .globl \name; .hidden \name
    .endr
    .balign 4
    .cfi_startproc
memmove:
    sub x3, x0, x1; cmp x3, x2; b.hs memcpy
2:  subs x2, x2, #1; ldrb w3, [x1, x2]; strb w3, [x0, x2]; b.ne 2b
    ret
memcpy:
    mov x5, x0
2:  cmp x2, #16; b.lo 3f
    ldp x3, x4, [x1], #16; stp x3, x4, [x5], #16; sub x2, x2, #16; b 2b
3:  cbz x2, 4f
    ldrb w3, [x1], #1; strb w3, [x5], #1; sub x2, x2, #1; b 3b
4:  ret
memset:
    and x1, x1, #0xff; mov x3, #0x0101010101010101; mul x1, x1, x3
2:  cmp x2, #8; b.lo 3f
    sub x2, x2, #8; str x1, [x0, x2]; b 2b
3:  cbz x2, 4f
    sub x2, x2, #1; strb w1, [x0, x2]; b 3b
4:  ret
memcmp:
bcmp:
    mov w3, #0
2:  cbz x2, 3f
    ldrb w3, [x0], #1; ldrb w4, [x1], #1; sub x2, x2, #1
    subs w3, w3, w4; b.eq 2b
3:  mov w0, w3
    ret
strlen:
    mov x1, #-1
2:  add x1, x1, #1; ldrb w2, [x0, x1]; cbnz w2, 2b
    mov x0, x1
    ret
    .cfi_endproc
    .popsection
    "#
);
