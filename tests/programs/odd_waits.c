/* odd_waits KIND: waits while its child sends it ignored signals, and checks how the wait ends.
 *   filtered  in sleeps, under a filter that kills for the call with which the kernel restarts them
 *   batches   in sendmmsg and recvmmsg on a stream, under a filter that kills for sendmsg and recvmsg
 *   masked    in epoll_pwait, whose mask holds back a handled signal
 *   pieces    in recvmmsg, for longer in all than the socket's timeout allows each message */
#include <linux/futex.h>
#include <poll.h>
#include <sys/epoll.h>

#include "disturb.h"
#include "filter.h"

static void on_signal(int signal) {}

static void check_sleeps(void) {
    struct sock_filter filter[] = {LOAD_NUMBER, ON(restart_syscall, SECCOMP_RET_KILL_PROCESS), OTHERWISE(SECCOMP_RET_ALLOW)};
    struct timespec time = {0, 100000000}, left = time;
    install("prctl", filter, sizeof filter);
    long began = now_ms();
    CHECK(poll(NULL, 0, 100) == 0 && nanosleep(&time, NULL) == 0 && nanosleep(&left, &left) == 0);
    CHECK(syscall(SYS_futex, &(int){0}, FUTEX_WAIT, 0, &time) == -1 && errno == ETIMEDOUT);
    CHECK(now_ms() - began >= 400);
}

/* The peer echoes a little at a time, so both calls are interrupted inside a message. */
static void check_batches(void) {
    enum { BYTES = 1 << 20, PIECE = BYTES / 16 };
    static char sent[BYTES], echoed[BYTES];
    struct sock_filter filter[] = {LOAD_NUMBER, ON(sendmsg, SECCOMP_RET_KILL_PROCESS), ON(recvmsg, SECCOMP_RET_KILL_PROCESS),
                                   OTHERWISE(SECCOMP_RET_ALLOW)};
    struct iovec halves[] = {{sent, BYTES / 2}, {sent + BYTES / 2, BYTES / 2}};
    struct mmsghdr messages[] = {{{.msg_iov = halves, .msg_iovlen = 1}}, {{.msg_iov = halves + 1, .msg_iovlen = 1}}};
    int ends[2];
    for (int i = 0; i < BYTES; i++) sent[i] = i % 251;
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    if (!fork()) {
        close(ends[0]);
        for (int at = 0; at < BYTES; at += PIECE)
            send_when_asleep(getppid(), SIGWINCH), CHECK(recv(ends[1], echoed + at, PIECE, MSG_WAITALL) == PIECE);
        for (int at = 0; at < BYTES; at += PIECE)
            send_when_asleep(getppid(), SIGWINCH), CHECK(write(ends[1], echoed + at, PIECE) == PIECE);
        _exit(0);
    }
    install("prctl", filter, sizeof filter);
    CHECK(sendmmsg(ends[0], messages, 2, 0) == 2 && messages[0].msg_len + messages[1].msg_len == BYTES);
    /* One message, since the kernel would go on to fill a second before the tracer heard of the first. */
    halves[0] = (struct iovec){echoed, BYTES};
    CHECK(recvmmsg(ends[0], messages, 1, MSG_WAITALL, NULL) == 1 && messages[0].msg_len == BYTES);
    CHECK(!memcmp(sent, echoed, BYTES));
}

int main(int argc, char **argv) {
    enum { MESSAGES = 25 };
    int ends[2];
    pid_t parent = getpid();
    socketpair(AF_UNIX, SOCK_DGRAM, 0, ends), signal(SIGUSR1, on_signal);
    pid_t child = fork();
    for (int i = 0; !child; i++) {
        await_state(parent, "S");
        if (IS(argv[1], "masked") && i == 0) kill(parent, SIGUSR1);
        kill(parent, SIGWINCH);
        if (IS(argv[1], "masked") && i == 1) write(ends[1], "", 1);
        if (IS(argv[1], "pieces")) usleep(100000), write(ends[1], "", 1);
    }
    if (IS(argv[1], "filtered")) check_sleeps();
    if (IS(argv[1], "batches")) check_batches();
    if (IS(argv[1], "masked")) {
        struct epoll_event event = {EPOLLIN};
        sigset_t mask;
        int epoll = epoll_create1(0);
        sigemptyset(&mask), sigaddset(&mask, SIGUSR1), epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &event);
        CHECK(epoll_pwait(epoll, &event, 1, 80000, &mask) == 1);
    }
    if (IS(argv[1], "pieces")) {
        static struct mmsghdr messages[MESSAGES];
        set_timeout(ends[0], SO_RCVTIMEO, 2000);
        CHECK(recvmmsg(ends[0], messages, MESSAGES, 0, NULL) == MESSAGES);
    }
    kill(child, SIGKILL), reap(child);
}
