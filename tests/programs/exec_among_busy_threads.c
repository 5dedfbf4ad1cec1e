/* exec_among_busy_threads N: a thread emits a range and execs N - 1, while the others emit and start threads. */
#include <pthread.h>

#include "emit.h"

static void *brief(void *unused) { return emit("busy", 10), unused; }

static void *busy(void *unused) {
    for (pthread_t thread;;)
        if (pthread_create(&thread, 0, brief, 0) == 0) pthread_join(thread, 0);
    return unused;
}

static void *replace(void *arguments) {
    char **argv = arguments, next[16];
    emit("exec", 1);
    sprintf(next, "%d", atoi(argv[1]) - 1);
    CHECK(execl(argv[0], argv[0], next, NULL) == 0);
    return 0;
}

int main(int argc, char **argv) {
    pthread_t thread;
    if (atoi(argv[1]) == 0) return 0;
    emit("main", 1);
    for (int at = 0; at < 2; at++) CHECK(pthread_create(&thread, 0, busy, 0) == 0);
    CHECK(pthread_create(&thread, 0, replace, argv) == 0);
    busy(0);
}
