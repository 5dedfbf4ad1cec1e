//! The machine code of [`crate::trampoline`]. That for 64-bit programs is the payload's.

use std::arch::global_asm;

use super::{RED_ZONE_BYTES, Registers};

// It is only copied, and never runs in this process.
global_asm!(
    r#"
    .pushsection .rodata.forkline_trampoline_32,"a",@progbits
    .globl forkline_trampoline_32
forkline_trampoline_32:
    .byte 4f - 2f, 3f - 2f
    .code32
2:  pop eax; pop ebx; pop ecx; pop edx; pop esi; pop edi; pop ebp
    int 0x80
3:  pop ecx
    test eax, eax; jle 6f
    jecxz 6f
    mov eax, [ecx]
6:  pop ecx; pop edx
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
    /// The code's length, and the offset of the end of its system call. The code follows.
    safe static forkline_trampoline_32: [u8; 2];
}

/// The code for this thread's program, and the offset in it of the end of its system call.
pub fn trampoline_code(registers: &Registers) -> (&'static [u8], usize) {
    if !registers.is_32_bit() {
        return forkline_payload::trampoline();
    }
    let [len, after_syscall] = forkline_trampoline_32;
    // SAFETY: the header is followed by as many bytes as it says.
    let code = unsafe { std::slice::from_raw_parts((&raw const forkline_trampoline_32).add(1).cast(), len.into()) };
    (code, after_syscall.into())
}
