/* each_birth HOW: the parent has "outer" open, and in it emits 2 ranges before and after a child that emits 5. */
#include <spawn.h>

#include "signed.h"

static pid_t start(const char *how, char **again) {
    pid_t child;
    if (!strcmp(how, "fork")) return fork();
    if (!strcmp(how, "_Fork")) return _Fork();
    if (!strcmp(how, "clone")) return syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (!strcmp(how, "silent-clone")) return syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (!strcmp(how, "posix_spawn")) {
        CHECK(posix_spawn(&child, *again, NULL, NULL, again, environ) == 0);
    } else if ((child = vfork()) == 0) {
        CHECK(execve(*again, again, NULL) == 0);
    }
    return child;
}

int main(int argc, char **argv) {
    if (argc == 1) return emit_signed("child", 5), 0;
    push_signed("outer");
    emit_signed("before", 2);
    pid_t child = start(argv[1], (char *[]){argv[0], NULL});
    if (child == 0) emit_signed("child", 5), _exit(0);
    CHECK(reap(child) == 0);
    emit_signed("after", 2);
    nvtxRangePop();
}
