/* What most test programs need. */
#pragma once
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* What glibc 2.28 lacks. */
#if defined __GLIBC__ && __GLIBC_MINOR__ < 30
#include <sys/syscall.h>
#define gettid() ((pid_t)syscall(SYS_gettid))
#define tgkill(pid, tid, signal) syscall(SYS_tgkill, pid, tid, signal)
#define _Fork() syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)
#define closefrom(first) syscall(__NR_close_range, first, ~0u, 0)
#endif

/* Fails the program, and so the test, with the line that did not hold. */
#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s (%m)\n", __FILE__, __LINE__, #condition), _exit(99)))

static inline void emit(const char *name, long ranges) {
    while (ranges--) {
        nvtxRangePushA(name);
        nvtxRangePop();
    }
}

/* Returns the child's wait status. */
static inline int reap(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, __WALL) == child);
    return status;
}
