/* timeouts HOW: lets each kind of timeout run out, in a process of its own, and checks the result and that it came
 * neither early nor as late as if the timeout had started again. HOW is:
 *   late  one ignored signal comes near the end
 *   rain  they come throughout
 *   told  none comes; it prints its pid near the end */
#include <linux/aio_abi.h>
#include <pty.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/un.h>
#include <termios.h>

#include "disturb.h"
#include "uring.h"

#define LIMIT_MS 4000
#define NEAR_THE_END_MS 3000
#define TOO_LATE_MS 6000

static const char *CALLS[] = {"epoll_wait", "sigtimedwait", "semtimedop", "io_getevents", "io_uring_enter", "recv",
                              "send",       "accept",       "connect",    "connect-unix", "terminal"};

/* Returns whether it ended as a timeout does. */
static int times_out(const char *call) {
    static char buffer[1 << 22];
    struct timespec limit = {LIMIT_MS / 1000};
    struct sockaddr_in address;
    int ends[2];
    if (IS(call, "epoll_wait")) return epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, LIMIT_MS) == 0;
    if (IS(call, "sigtimedwait")) return sigtimedwait(&(sigset_t){0}, NULL, &limit) == -1 && errno == EAGAIN;
    if (IS(call, "semtimedop")) {
        int set = semget(IPC_PRIVATE, 1, 0600), is_right = semtimedop(set, &(struct sembuf){0, -1}, 1, &limit) && errno == EAGAIN;
        return semctl(set, 0, IPC_RMID), is_right;
    }
    if (IS(call, "io_getevents")) {
        aio_context_t context = 0;
        if (syscall(SYS_io_setup, 1, &context)) exit(77);
        return syscall(SYS_io_getevents, context, 1, 1, buffer, &limit) == 0;
    }
    if (IS(call, "io_uring_enter")) {
        struct io_uring_getevents_arg extension = {.ts = (size_t)&(struct __kernel_timespec){limit.tv_sec}};
        int ring = uring_polling(NULL, 0, &(volatile unsigned *){0}), flags = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG;
        return syscall(SYS_io_uring_enter, ring, 0, 1, flags, &extension, sizeof extension) == -1 && errno == ETIME;
    }
    if (IS(call, "terminal")) {
        struct termios raw = {.c_cc[VTIME] = LIMIT_MS / 100};
        return !openpty(ends, ends + 1, NULL, &raw, NULL) && read(ends[1], buffer, 1) == 0;
    }
    if (IS(call, "recv") || IS(call, "send")) {
        socketpair(AF_UNIX, SOCK_STREAM, 0, ends), set_timeout(ends[0], IS(call, "recv") ? SO_RCVTIMEO : SO_SNDTIMEO, LIMIT_MS);
        if (IS(call, "send")) return send(ends[0], buffer, sizeof buffer, 0) > 0;
        return recv(ends[0], buffer, 1, 0) == -1 && errno == EAGAIN;
    }
    if (IS(call, "connect-unix")) {
        struct sockaddr_un name = {AF_UNIX};
        for (int i = 0; i < 2; i++) ends[i] = socket(AF_UNIX, SOCK_STREAM, 0);
        sprintf(name.sun_path + 1, "timeouts %d", getpid());
        bind(ends[0], (void *)&name, sizeof name), listen(ends[0], 0), set_timeout(ends[1], SO_SNDTIMEO, LIMIT_MS);
        connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&name, sizeof name);
        return connect(ends[1], (void *)&name, sizeof name) == -1 && errno == EAGAIN;
    }
    ends[0] = listen_tcp(&address, 0), ends[1] = socket(AF_INET, SOCK_STREAM, 0);
    set_timeout(ends[0], SO_RCVTIMEO, LIMIT_MS), set_timeout(ends[1], SO_SNDTIMEO, LIMIT_MS);
    if (IS(call, "accept")) return accept(ends[0], NULL, NULL) == -1 && errno == EAGAIN;
    CHECK(!connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&address, sizeof address));
    return connect(ends[1], (void *)&address, sizeof address) == -1 && errno == EINPROGRESS;
}

int main(int argc, char **argv) {
    enum { COUNT = sizeof CALLS / sizeof *CALLS };
    pid_t children[COUNT];
    int failures = 0, status;
    for (int i = 0; i < COUNT; i++) {
        if (argc > 2 && IS(argv[2], CALLS[i])) children[i] = getpid();
        else if (!(children[i] = fork())) {
            long began = now_ms(), is_right = times_out(CALLS[i]), took = now_ms() - began;
            /* A socket counts in ticks of the kernel's clock. */
            if (is_right && took >= LIMIT_MS - 10 && took < TOO_LATE_MS) _exit(0);
            fprintf(stderr, "%s took %ld ms, and %s (%m)\n", CALLS[i], took, is_right ? "timed out" : "did not time out");
            _exit(1);
        }
    }
    if (!IS(argv[1], "rain")) usleep(NEAR_THE_END_MS * 1000);
    if (IS(argv[1], "told")) dprintf(1, "%d\n", getpid());
    for (int round = 0; round < (IS(argv[1], "rain") ? TOO_LATE_MS / 10 : IS(argv[1], "late")); round++, usleep(10000))
        for (int i = 0; i < COUNT; i++) kill(children[i], SIGWINCH);
    while (wait(&status) > 0) failures += status != 0 && status != 77 << 8;
    return failures;
}
