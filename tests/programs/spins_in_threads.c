/* For each line of stdin: uses 50 ms of CPU time in the main thread, and as much in a thread that then ends. */
#include <pthread.h>
#include <time.h>

#include "emit.h"

static long cpu_ms(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

static void *spin(void *unused) {
    for (long end = cpu_ms() + 51; cpu_ms() < end;) continue;
    return unused;
}

int main(void) {
    pthread_t thread;
    for (char line[16]; fgets(line, sizeof line, stdin); dprintf(1, "%ld\n", cpu_ms())) {
        spin(NULL);
        CHECK(pthread_create(&thread, NULL, spin, NULL) == 0 && pthread_join(thread, NULL) == 0);
    }
}
