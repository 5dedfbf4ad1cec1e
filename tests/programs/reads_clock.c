/* Two processes each print "BEFORE AFTER", in monotonic ns, around 4 marks. A mark is named after its line. */
#include <time.h>

#include "emit.h"

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void marks(char first) {
    for (char name[2] = {first}; *name < first + 4; ++*name) {
        long before = now();
        nvtxMarkA(name);
        dprintf(1, "%ld %ld\n", before, now());
        usleep(20000); /* Spreads the marks, so that a wrong rate shows. */
    }
}

int main(void) {
    marks('a');
    pid_t child = fork();
    if (child == 0) marks('e'), _exit(0);
    CHECK(reap(child) == 0);
}
