//! Symbols that only the shared object defines.

use core::arch::global_asm;

// A stub has no size, so the loader copies nothing from it if a program has a library's variable of the same name.
macro_rules! export_osrt {
    ($($blocks:expr => $($name:literal)*;)*) => {
        global_asm!(
            r#"
            .pushsection .text.forkline_osrt,"ax",@progbits
            .set forkline_function, 0
            .macro forkline_osrt name
                .globl \name; .type \name, @function
                .balign 16
            \name:
                .byte 0x41, 0xbb; .long forkline_function   // mov r11d, function
                jmp forkline_osrt_call
                .set forkline_function, forkline_function + 1
            .endm
            .globl forkline_osrt_stubs; .hidden forkline_osrt_stubs
            .balign 16
        forkline_osrt_stubs:
            .cfi_startproc
            "#,
            $($(concat!("forkline_osrt ", $name),)*)*
            // A condition variable had another layout before glibc 2.3.2, and both versions are still linked against.
            r#"
            forkline_osrt forkline_cond_wait;          .symver forkline_cond_wait, pthread_cond_wait@@GLIBC_2.3.2
            forkline_osrt forkline_cond_timedwait;     .symver forkline_cond_timedwait, pthread_cond_timedwait@@GLIBC_2.3.2
            forkline_osrt forkline_old_cond_wait;      .symver forkline_old_cond_wait, pthread_cond_wait@GLIBC_2.2.5
            forkline_osrt forkline_old_cond_timedwait; .symver forkline_old_cond_timedwait, pthread_cond_timedwait@GLIBC_2.2.5
        forkline_osrt_call:
            push r11; .cfi_def_cfa_offset 16
            call {call}
            pop r11; .cfi_def_cfa_offset 8
            ret

            // glibc gave a function a second version when it moved it to libc from another of its libraries. The
            // linker would drop the first if both had one address.
            .macro forkline_moved version, names:vararg
                .irp name, \names
                    .globl forkline_moved_\name; .type forkline_moved_\name, @function
                forkline_moved_\name:
                    jmp \name
                    .symver forkline_moved_\name, \name\version
                .endr
            .endm
            forkline_moved @GLIBC_2.17, clock_nanosleep
            forkline_moved @GLIBC_2.34, pthread_mutex_timedlock, pthread_mutex_clocklock, mtx_lock, mtx_timedlock
            forkline_moved @GLIBC_2.34, pthread_rwlock_rdlock, pthread_rwlock_timedrdlock, pthread_rwlock_clockrdlock
            forkline_moved @GLIBC_2.34, pthread_rwlock_wrlock, pthread_rwlock_timedwrlock, pthread_rwlock_clockwrlock
            forkline_moved @GLIBC_2.34, pthread_join, pthread_timedjoin_np, pthread_clockjoin_np, thrd_join
            forkline_moved @GLIBC_2.34, pthread_barrier_wait, pthread_cond_clockwait, cnd_wait, cnd_timedwait
            forkline_moved @GLIBC_2.34, sem_wait, sem_timedwait, sem_clockwait
            .cfi_endproc
            .popsection
            "#,
            call = sym crate::osrt::call,
        );
    };
}
forkline_wire::with_osrt_functions!(export_osrt);

global_asm!(
    r#"
    .pushsection .text.forkline_late,"ax",@progbits
    .globl InitializeInjectionLocked; .type InitializeInjectionLocked, @gnu_indirect_function
InitializeInjectionLocked:
    jmp {resolver}
    .popsection
    "#,
    resolver = sym crate::late::with_loader_locked,
);

// What the compiler calls. libc's would clear the upper halves of a hooked function's vector arguments, and a
// sanitizer's may be called before it is ready.
global_asm!(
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
