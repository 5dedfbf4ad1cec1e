/* thread_cost create|lock|lock-threaded COUNT: prints the nanoseconds that it takes to create and join a thread, or to
 * lock and unlock a mutex that nobody else wants. */
#include "clock.h"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *nothing(void *unused) { return unused; }

static void create_and_join(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, nothing, NULL) || pthread_join(thread, NULL)) abort();
}

int main(int argc, char **argv) {
    long count = atol(argv[2]);
    if (!strcmp(argv[1], "lock-threaded")) create_and_join();
    double start = now_ns();
    if (!strcmp(argv[1], "create"))
        for (long i = 0; i < count; i++) create_and_join();
    else
        for (long i = 0; i < count; i++) pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex);
    printf("%f\n", (now_ns() - start) / count);
}
