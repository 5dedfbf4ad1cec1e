/* `pipe`: two processes pass a byte to and fro. `mutex`: two threads take turns at a short critical section. */
#include <pthread.h>
#include <string.h>

#include "emit.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static long rounds;

static void work(int steps) {
    for (volatile int step = 0; step < steps; step++) {}
}

static void *contend(void *unused) {
    for (long round = 0; round < rounds; round++)
        pthread_mutex_lock(&mutex), work(50), pthread_mutex_unlock(&mutex), work(50);
    return unused;
}

int main(int argc, char **argv) {
    rounds = atol(argv[2]);
    if (!strcmp(argv[1], "mutex")) {
        pthread_t other;
        pthread_create(&other, NULL, contend, NULL), contend(NULL);
        return pthread_join(other, NULL);
    }
    int there[2], back[2];
    char byte = 0;
    CHECK(pipe(there) == 0 && pipe(back) == 0);
    pid_t child = fork();
    for (long round = 0; round < rounds; round++)
        CHECK(child ? write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1
                    : read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1);
    wait(NULL);
}
