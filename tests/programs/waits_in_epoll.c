/* Prints its pid once three threads have emitted a range each. They wait in epoll_wait for input, and emit again.
 * It exits 7. */
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/prctl.h>

#include "emit.h"

static pthread_barrier_t ready;

static void *work(void *unused) {
    struct epoll_event event = {.events = EPOLLIN};
    int epoll = epoll_create1(0);
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, 0, &event) == 0);
    emit("before", 1);
    if (pthread_barrier_wait(&ready)) printf("%d\n", getpid()), fflush(stdout);
    /* A debugger interrupts the wait with no forkline too. */
    while (epoll_wait(epoll, &event, 1, -1) != 1) CHECK(access("debugged", F_OK) == 0);
    emit("after", 1);
    return unused;
}

int main(void) {
    pthread_t threads[2];
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* For Yama. */
    pthread_barrier_init(&ready, 0, 3);
    for (int at = 0; at < 2; at++) CHECK(pthread_create(&threads[at], 0, work, 0) == 0);
    work(0);
    for (int at = 0; at < 2; at++) pthread_join(threads[at], 0);
    return 7;
}
