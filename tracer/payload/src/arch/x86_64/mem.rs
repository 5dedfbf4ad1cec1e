//! The memory functions that the compiler calls.
//!
//! libc's would clear the upper halves of a hooked function's vector arguments, and a sanitizer's may be called before
//! it is ready.

core::arch::global_asm!(
    r#"
    .pushsection .text.forkline_memory,"ax",@progbits
    .globl memcpy, memmove, memset, memcmp, bcmp, strlen
    .hidden memcpy, memmove, memset, memcmp, bcmp, strlen
    .cfi_startproc
memmove:
    mov rax, rdi; sub rax, rsi; cmp rax, rdx; jae memcpy
    mov rax, rdi
2:  mov cl, [rsi + rdx - 1]; mov [rdi + rdx - 1], cl; dec rdx; jnz 2b
    ret
memcpy:
    mov rax, rdi; mov rcx, rdx; rep movsb
    ret
memset:
    mov r8, rdi; mov eax, esi; mov rcx, rdx; rep stosb
    mov rax, r8
    ret
memcmp:
bcmp:
    xor eax, eax; xor ecx, ecx
2:  cmp rcx, rdx; je 3f
    movzx eax, byte ptr [rdi + rcx]; movzx r8d, byte ptr [rsi + rcx]; inc rcx
    sub eax, r8d; jz 2b
3:  ret
strlen:
    mov rax, -1
2:  inc rax; cmp byte ptr [rdi + rax], 0; jne 2b
    ret
    .cfi_endproc
    .popsection
    "#
);
