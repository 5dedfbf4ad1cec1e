/* A timer's handler forks 40 times, mostly in mid-event. Each child returns from it, and emits one "child". */
#include "emit.h"

static volatile pid_t child;

static void split(int signal) { child = fork(); }

int main(void) {
    emit("parent", 1);
    signal(SIGALRM, split);
    for (int round = 0; round < 40; round++) {
        child = -1;
        ualarm(200, 0);
        while (child < 0) nvtxMarkA("busy");
        if (child == 0) return emit("child", 1), 0;
        CHECK(reap(child) == 0);
    }
}
