/* Emits until a timer's handler has emitted 200 ranges of its own, and prints both counts. */
#include <sys/time.h>

#include "emit.h"

static volatile long handled;

static void handle(int signal) {
    if (handled < 200) emit("handler", 1), handled++;
}

int main(void) {
    long emitted = 1;
    emit("main", 1);
    signal(SIGALRM, handle);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    for (; handled < 200; emitted++) emitted < 100000 ? emit("main", 1) : (void)(pause(), emitted--);
    printf("handler|%ld|1\nmain|%ld|1\n", handled, emitted);
}
