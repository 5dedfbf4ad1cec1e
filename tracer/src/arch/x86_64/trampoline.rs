//! The machine code of [`crate::trampoline`]. It is only copied, and never runs in this process.

use std::arch::global_asm;

use super::{RED_ZONE_BYTES, Registers};

// The two do the same, for 64-bit and 32-bit programs. `syscall` overwrites rcx, so the way back may use it: a `ret`
// would trip a shadow stack.
global_asm!(
    r#"
    .pushsection .rodata.forkline_trampoline,"a",@progbits
    .globl forkline_trampoline_64, forkline_trampoline_32
forkline_trampoline_64:
    .byte 4f - 2f, 3f - 2f
2:  pop rax; pop rdi; pop rsi; pop rdx; pop r10; pop r8; pop r9
    syscall
3:  pop rcx; pop rdx
    test rax, rax; jle 5f
    add edx, eax; mov [rcx], edx
5:  pop rcx; cmp rax, rcx
    pop rcx; pop rdx; pop rdi
    je 2b
    and rax, rcx; cmovz rax, rdx
    mov rsp, rdi
    pop rcx; test rcx, rcx; cmovnz rax, rcx
    pop rdi; pop rsi; pop rdx; pop r10; pop r8; pop r9
    popfq; pop rcx
    lea rsp, [rsp + {red_zone}]
    jmp rcx
4:
forkline_trampoline_32:
    .byte 4f - 2f, 3f - 2f
    .code32
2:  pop eax; pop ebx; pop ecx; pop edx; pop esi; pop edi; pop ebp
    int 0x80
3:  pop ecx; pop edx
    test eax, eax; jle 5f
    add edx, eax; mov [ecx], edx
5:  pop ecx; cmp eax, ecx
    pop ecx; pop edx; pop ebx
    je 2b
    and eax, ecx; cmovz eax, edx
    mov esp, ebx
    pop ecx; test ecx, ecx; cmovnz eax, ecx
    pop ebx; pop ecx; pop edx; pop esi; pop edi; pop ebp
    popfd
    ret {red_zone}
4:  .code64
    .popsection
    "#,
    red_zone = const RED_ZONE_BYTES,
);

unsafe extern "C" {
    /// Each is the code's length, the offset of the end of its system call, and the code.
    safe static forkline_trampoline_64: [u8; 2];
    safe static forkline_trampoline_32: [u8; 2];
}

/// The code for this thread's program, and the offset in it of the end of its system call.
pub fn trampoline_code(registers: &Registers) -> (&'static [u8], u64) {
    let header =
        if registers.is_32_bit() { &raw const forkline_trampoline_32 } else { &raw const forkline_trampoline_64 };
    // SAFETY: the header is followed by as many bytes as it says.
    unsafe {
        let [len, after_syscall] = header.read();
        (std::slice::from_raw_parts(header.add(1).cast(), len.into()), after_syscall.into())
    }
}
