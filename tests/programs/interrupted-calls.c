/* interrupted-calls CALL SIGNALS: blocks in a call while a child sends it signals, and checks how the call ends.
 *   ignored  each kind of ignored signal, and then what the call waits for: it succeeds
 *   stream   ignored signals without end: it times out, and not early
 *   handled  an ignored signal, and then handled ones: EINTR
 *   stopped  a stop and a continue: EINTR, as with no tracer */
#include <sys/epoll.h>
#include <sys/sem.h>

#include "disturb.h"

static int sockets[2], semaphore, timeout_ms;
static unsigned block[1 << 19];

static void on_signal(int signal) {}

/* 1 if what it waited for came, 0 for a timeout, and -1 for an interruption. */
static int make(const char *call) {
    struct timespec limit = {timeout_ms / 1000, timeout_ms % 1000 * 1000000};
    int result;
    if (IS(call, "write")) return write(sockets[0], block, sizeof block) == sizeof block ? 1 : -1;
    if (IS(call, "epoll_wait")) {
        struct epoll_event event = {EPOLLIN};
        int epoll = epoll_create1(0);
        epoll_ctl(epoll, EPOLL_CTL_ADD, sockets[0], &event);
        result = epoll_wait(epoll, &event, 1, timeout_ms);
        if (result == 0) return 0;
    } else if (IS(call, "sigtimedwait")) {
        sigset_t set;
        sigprocmask(SIG_BLOCK, NULL, &set);
        result = sigtimedwait(&set, NULL, &limit);
    } else if (IS(call, "semop")) {
        result = semtimedop(semaphore, &(struct sembuf){0, -1}, 1, &limit);
    } else {
        setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){limit.tv_sec, limit.tv_nsec / 1000}, 16);
        result = recv(sockets[0], &result, 1, 0);
    }
    CHECK(result >= 0 || errno == EAGAIN || errno == EINTR);
    return result >= 0 ? 1 : errno == EAGAIN ? 0 : -1;
}

static void pester(pid_t parent, const char *call, const char *signals) {
    while (IS(signals, "stream")) send_when_asleep(parent, SIGWINCH);
    send_when_asleep(parent, SIGHUP);
    while (IS(signals, "handled")) send_when_asleep(parent, SIGUSR1);
    while (IS(signals, "stopped")) {
        send_when_asleep(parent, SIGSTOP);
        await_state(parent, "tT");
        usleep(20000);
        kill(parent, SIGCONT);
    }
    send_when_asleep(parent, SIGCONT);
    send_when_asleep(parent, SIGCHLD);
    await_state(parent, "S");
    if (IS(call, "write")) {
        static unsigned copy[sizeof block / sizeof *block];
        CHECK(recv(sockets[1], copy, sizeof copy, MSG_WAITALL) == sizeof copy && !memcmp(copy, block, sizeof copy));
    }
    write(sockets[1], "", 1);
    semop(semaphore, &(struct sembuf){0, 1}, 1);
    kill(parent, SIGUSR2);
    _exit(0);
}

int main(int argc, char **argv) {
    const char *call = argv[1], *signals = argv[2];
    int expected = IS(signals, "ignored") ? 1 : IS(signals, "stream") ? 0 : -1;
    timeout_ms = expected ? 60000 : 100;
    for (size_t i = 0; i < sizeof block / sizeof *block; i++) block[i] = i;
    socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
    semaphore = semget(IPC_PRIVATE, 1, 0600);
    signal(SIGHUP, SIG_IGN);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGUSR2);
    sigprocmask(SIG_SETMASK, &awaited, NULL);

    pid_t parent = getpid(), child = fork();
    if (!child) pester(parent, call, signals);
    long began = now_ms();
    int result = make(call);
    long took = now_ms() - began;
    signal(SIGUSR1, SIG_IGN);
    if (result != 1) kill(child, SIGKILL);
    int status = reap(child);
    semctl(semaphore, 0, IPC_RMID);
    CHECK(result == expected);
    CHECK(result == 1 ? status == 0 : result == -1 || took >= timeout_ms);
    return 0;
}
