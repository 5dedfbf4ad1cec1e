/* brief_threads NAME COUNT: that many threads, four at a time, emit one range each. So does a forked child. */
#include <pthread.h>

#include "emit.h"

static void *work(void *name) { return emit(name, 1), name; }

int main(int argc, char **argv) {
    for (int started = 0; started < atoi(argv[2]); started += 4) {
        pthread_t threads[4];
        for (int at = 0; at < 4; at++) CHECK(pthread_create(&threads[at], 0, work, argv[1]) == 0);
        for (int at = 0; at < 4; at++) pthread_join(threads[at], 0);
    }
    pid_t child = fork();
    if (child == 0) work(argv[1]), _exit(0);
    CHECK(reap(child) == 0);
}
