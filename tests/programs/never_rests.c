/* Prints its pid, and starts threads and children that emit one range each until the file `over` exists.
 * Then it prints how many there were. */
#include <pthread.h>

#include "emit.h"

static long started;

static void *work(void *unused) { return emit("work", 1), unused; }

static void *churn(void *forks) {
    while (access("over", F_OK)) {
        pthread_t thread;
        pid_t child = forks ? fork() : -1;
        if (child == 0) work(0), _exit(0);
        CHECK(forks ? reap(child) == 0 : pthread_create(&thread, 0, work, 0) == 0 && pthread_join(thread, 0) == 0);
        __atomic_add_fetch(&started, 1, __ATOMIC_RELAXED);
    }
    return 0;
}

int main(void) {
    pthread_t threads[3];
    emit("work", 1), started++;
    for (long at = 0; at < 3; at++) CHECK(pthread_create(&threads[at], 0, churn, (void *)(at % 2)) == 0);
    printf("%d\n", getpid()), fflush(stdout);
    for (int at = 0; at < 3; at++) pthread_join(threads[at], 0);
    printf("%ld\n", started);
}
