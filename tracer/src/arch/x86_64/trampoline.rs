//! The machine code behind `ptrace::trampoline`. The code for 64-bit programs is the payload's.

use std::arch::global_asm;

use super::abi::RED_ZONE_BYTES;
use super::registers::Registers;

// This code is only copied into tracees, and never runs in this process.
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

/// The registers that the code restores from its frame: six arguments, the flags and the instruction pointer.
pub const TRAMPOLINE_SAVED_WORDS: usize = 8;
/// After the trampoline's system call: the distance from the stack pointer to the words that follow the arguments.
pub const TRAMPOLINE_CURSOR_OFFSET: u64 = 0;

impl Registers {
    /// The words that a frame must hold for the trampoline to return to these registers.
    pub fn saved_by_trampoline(&self) -> [u64; TRAMPOLINE_SAVED_WORDS] {
        let [first, second, third, fourth, fifth, sixth] = self.arguments();
        [first, second, third, fourth, fifth, sixth, self.0.eflags, self.0.rip]
    }

    /// Starts the trampoline at `code` on the step at `first_step`.
    pub fn enter_trampoline(&mut self, code: u64, first_step: u64) {
        self.jump(code, first_step);
    }

    /// Emulates the trampoline's return.
    pub fn leave_trampoline(&mut self, saved: [u64; TRAMPOLINE_SAVED_WORDS], stack_pointer: u64) {
        let [arguments @ .., flags, address] = saved;
        self.jump(address, stack_pointer);
        self.set_arguments(&arguments);
        self.0.eflags = flags;
    }
}
