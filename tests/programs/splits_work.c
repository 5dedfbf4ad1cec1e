/* splits_work MS [thread]: uses that much CPU time, in `heavy` and `light` by 3 to 1, in turns of about a millisecond. */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "cpu.h"

#define KEEP __attribute__((noipa))
#define WORK(steps) \
    for (long i = 0; i < (steps); i++) asm volatile(SQUARE_TWICE : "+r"(value))

KEEP long heavy(long value) {
    WORK(300000);
    return value;
}

KEEP long light(long value) {
    WORK(100000);
    return value;
}

KEEP void *work(void *milliseconds) {
    struct timespec used;
    do {
        for (int turn = 0; turn < 8; turn++) light(heavy(turn));
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    } while (used.tv_sec * 1000 + used.tv_nsec / 1000000 < atol(milliseconds));
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t thread;
    if (argc == 2)
        work(argv[1]);
    else if (pthread_create(&thread, NULL, work, argv[1]) || pthread_join(thread, NULL))
        return 1;
    return 0;
}
