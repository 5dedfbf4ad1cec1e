/* The leader emits 1 and exits. A thread then prints the pid, reads a line, emits 2, and exits 7 or execs its arguments. */
#include <pthread.h>

#include "emit.h"

static pthread_t leader;

static void *survive(void *command) {
    char **argv = command;
    pthread_join(leader, 0);
    printf("%d\n", getpid()), fflush(stdout), getchar();
    emit("survivor", 2);
    if (*argv) execv(*argv, argv);
    exit(7);
}

int main(int argc, char **argv) {
    pthread_t thread;
    leader = pthread_self();
    emit("leader", 1);
    CHECK(pthread_create(&thread, 0, survive, argv + 1) == 0);
    pthread_exit(0);
}
