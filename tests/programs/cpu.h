/* What the test programs do differently on each CPU. */
#pragma once
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A fork that libc knows nothing of. */
#define RAW_FORK() syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)

/* A system call by the program's own instruction. */
static inline long raw_syscall(long number, long first, long second, long third) {
#ifdef __aarch64__
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = first, x1 __asm__("x1") = second, x2 __asm__("x2") = third;
    __asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
    return x0;
#else
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
    return number;
#endif
}

#ifdef __aarch64__
#define SYS_pipe SYS_pipe2
#define SYS_readlink SYS_readlinkat
#define RESULT_IN(context) ((long)((ucontext_t *)(context))->uc_mcontext.regs[0])
#define SQUARE_TWICE "mul %0, %0, %0; mul %0, %0, %0"
/* A handler must step over the instruction here. */
#define BREAKPOINT "brk #0"
#define PASS_BREAKPOINT(context) (((ucontext_t *)(context))->uc_mcontext.pc += 4)
#else
#define RESULT_IN(context) (((ucontext_t *)(context))->uc_mcontext.gregs[REG_RAX])
#define SQUARE_TWICE "imul %0, %0; imul %0, %0"
#define BREAKPOINT "int3"
#define PASS_BREAKPOINT(context) ((void)0)
#endif
