/* forks_in_handler WAY [blocking]: a timer's handler forks 40 times, by fork or by syscall, mostly in mid-event or in a
 * blocking call. Each child returns from it, and emits one "child". */
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

#include "cpu.h"
#include "emit.h"

static volatile pid_t child;
static int is_raw;

static void split(int signal) { child = is_raw ? RAW_FORK() : fork(); }

int main(int argc, char **argv) {
    is_raw = !strcmp(argv[1], "syscall");
    emit("parent", 1);
    signal(SIGALRM, split);
    for (int round = 0; round < 40; round++) {
        child = -1;
        ualarm(200, 0);
        while (child < 0) argc > 2 ? (void)write(-1, "", 0) : nvtxMarkA("busy");
        if (child == 0) return emit("child", 1), 0;
        CHECK(reap(child) == 0);
    }
}
