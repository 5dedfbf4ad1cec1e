/* A timer's handler jumps out of 200 busy loops, most of them in mid-event. Each is followed by one "after", and with
   an argument each runs on a shorter stack than the last. */
#include <alloca.h>
#include <setjmp.h>
#include <string.h>

#include "emit.h"

static sigjmp_buf back;

static void jump(int signal) { siglongjmp(back, 1); }

__attribute__((noinline)) static void be_busy(size_t depth) {
    char *volatile room = alloca(depth + 1);
    memset(room, 0, depth);
    ualarm(100, 0);
    for (;;) nvtxMarkA("busy");
}

int main(int argc, char **argv) {
    emit("before", 1);
    signal(SIGALRM, jump);
    for (volatile int left = 200; left > 0; left--) {
        if (!sigsetjmp(back, 1)) be_busy(argc > 1 ? left * 2048 : 0);
        emit("after", 1);
    }
}
