/* Closes itself to inspection. Then it emits 1, a forked child 2, and that child's next program 3. */
#include <sys/prctl.h>

#include "emit.h"

int main(void) {
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
    emit("parent", 1);
    pid_t child = fork();
    if (child == 0) emit("child", 2), execl("./emit", "./emit", "exec", "3", NULL);
    CHECK(reap(child) == 0);
}
