/* Four threads each start 50 children, half of which exec, and kill each one at once: 201 processes. */
#include <pthread.h>
#include <signal.h>

#include "emit.h"

static void *storm(void *unused) {
    for (int round = 0; round < 50; round++) {
        pid_t child = fork();
        if (child == 0 && round % 2) execlp("sleep", "sleep", "100", NULL);
        if (child == 0) pause();
        if (round % 3) usleep(round * 20); /* Moves the kill along the exec. */
        kill(child, SIGKILL);
        CHECK(reap(child) == SIGKILL);
    }
    return unused;
}

int main(void) {
    pthread_t threads[4];
    for (int at = 0; at < 4; at++) CHECK(pthread_create(&threads[at], 0, storm, 0) == 0);
    for (int at = 0; at < 4; at++) pthread_join(threads[at], 0);
}
