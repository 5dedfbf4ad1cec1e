/* left_in_repeat END: a thread is blocked in a call that an ignored signal has interrupted. The program prints its pid,
 * waits for a line, and then ends that call. END is:
 *   cancel     it cancels the thread, in epoll_wait, which must run its cleanups
 *   handler    it sends a signal with SA_RESTART, in a write, which must return its count
 *   peer-goes  it closes the other end, in a write, which must return its count and raise no SIGPIPE */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/epoll.h>

#include "disturb.h"

static int ends[2], has_cleaned_up;
static atomic_int blocked;

static void on_signal(int signal) {}
static void clean_up(int *unused) { has_cleaned_up = 1; }

static void *block(void *end) {
    static char data[1 << 22];
    __attribute__((cleanup(clean_up))) int guard = 0;
    int epoll = epoll_create1(0);
    blocked = gettid();
    if (IS(end, "cancel")) epoll_wait(epoll, &(struct epoll_event){0}, 1, 600000), abort();
    ssize_t written = write(ends[1], data, sizeof data);
    CHECK(written > 0 && written < sizeof data);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t thread;
    IS(argv[1], "handler") ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    signal(SIGUSR1, on_signal), pthread_create(&thread, NULL, block, argv[1]);
    while (!blocked) sched_yield();
    await_state(blocked, "S"), pthread_kill(thread, SIGWINCH), await_state(blocked, "S");
    dprintf(1, "%d\n", getpid()), read(0, &(char){0}, 1), await_state(blocked, "S");
    if (IS(argv[1], "cancel")) pthread_cancel(thread);
    if (IS(argv[1], "handler")) pthread_kill(thread, SIGUSR1);
    if (IS(argv[1], "peer-goes")) close(ends[0]);
    pthread_join(thread, NULL);
    CHECK(has_cleaned_up);
    puts("ended");
}
