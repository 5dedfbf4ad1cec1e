/* shares_memory KIND: has a child that libc knows nothing of make calls.
 *   vfork      a vfork child makes the first call, and then the parent sleeps 10 times
 *   raw-vfork  the same, in a child of a raw fork
 *   beside     a CLONE_VM child emits and calls while its parent does
 *   small      a child makes its first call and event on a stack of 2 kB */
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "cpu.h"
#include "emit.h"

static int work(void *name) {
    for (int i = 0; i < 100000; i++) emit(name, 1), write(-1, "", 0);
    return 0;
}

static int greet(void *unused) { return write(1, "hello\n", 6), emit("small", 1), 0; }

static void run_clone(int (*function)(void *), int flags, size_t stack_bytes) {
    char *guard = mmap(NULL, getpagesize() + stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(guard, getpagesize(), PROT_NONE);
    pid_t child = clone(function, guard + getpagesize() + stack_bytes, flags | SIGCHLD, "child");
    if (function == work) work("parent");
    CHECK(reap(child) == 0);
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "beside")) return emit("parent", 1), run_clone(work, CLONE_VM, 1 << 16), 0;
    if (!strcmp(argv[1], "small")) {
        emit("small", 1);
        for (int i = 0; i < 3; i++) run_clone(greet, (int[]){0, CLONE_VM, CLONE_UNTRACED}[i], 2048);
        return 0;
    }
    pid_t child = strcmp(argv[1], "raw-vfork") ? 0 : RAW_FORK();
    if (child) return reap(child);
    if (!vfork()) write(-1, "", 0), _exit(0);
    for (int i = 0; i < 10; i++) usleep(1000);
}
