/* Seccomp filters, and the three ways to install one. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "cpu.h"
#include "emit.h"

#define LOAD_NUMBER BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)
#define OTHERWISE(verdict) BPF_STMT(BPF_RET | BPF_K, verdict)
#define ON(call, verdict) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), OTHERWISE(verdict)
#define ALLOW(call) ON(call, SECCOMP_RET_ALLOW)

/* `way` is prctl, syscall or instruction. */
static inline void install(const char *way, struct sock_filter *filter, size_t bytes) {
    struct sock_fprog program = {bytes / sizeof *filter, filter};
    long result;
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    if (!strcmp(way, "prctl"))
        result = prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
    else if (!strcmp(way, "syscall"))
        result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
    else
        result = raw_syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, (long)&program);
    CHECK(result == 0);
}
