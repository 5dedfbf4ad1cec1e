/* clone_flags KIND: emits 1, has a child of that kind emit 2, and emits 1 more once the child is gone. */
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

#include "emit.h"

static int child(void *unused) { return emit("child", 2), 0; }

int main(int argc, char **argv) {
    static char stack[1 << 18];
    int gone[2], flags = !strcmp(argv[1], "vm")         ? CLONE_VM | SIGCHLD
                         : !strcmp(argv[1], "parent")   ? CLONE_PARENT | SIGCHLD
                         : !strcmp(argv[1], "untraced") ? CLONE_UNTRACED | SIGCHLD
                         : !strcmp(argv[1], "silent")   ? 0
                                                        : SIGCHLD;
    emit("parent", 1);
    CHECK(pipe(gone) == 0);
    CHECK(clone(child, stack + sizeof stack, flags, 0) > 0);
    close(gone[1]);
    CHECK(read(gone[0], &(char){0}, 1) == 0);
    emit("parent", 1);
}
