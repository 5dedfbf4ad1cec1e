/* Computes, and between whiles makes calls whose results a signal or an interrupt could change.
 *
 * Usage: busy_between_calls MILLISECONDS [filtered] [CASE...]. Runs each case, or every one, for that long, and prints
 * "CASE ok". At the first result that could not have come untraced, it says which, and exits with 99. */
#include <linux/aio_abi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <termios.h>

#include "disturb.h"
#include "filter.h"
#include "uring.h"

enum { BYTES = 300000, WAIT_MS = 2, MS = 1000000 };
static const struct timespec WAIT = {0, WAIT_MS * MS};
static unsigned char pattern[BYTES], buffer[BYTES];
static long deadline_ms;

static long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000L * MS + now.tv_nsec;
}

static void compute(long microseconds) {
    for (long end = now_ns() + microseconds * 1000; now_ns() < end;) continue;
}

/* The loop of each case. The work keeps the thread among those that are sampled. */
static int goes_on(void) {
    compute(rand() % 400);
    return now_ms() < deadline_ms;
}

#define FAILS(call, error) ((call) == -1 && errno == (error))
#define TIMES_OUT(condition) \
    do { \
        compute(2000); \
        long began = now_ns(); \
        CHECK(condition); \
        CHECK(now_ns() - began >= WAIT_MS * MS); \
    } while (0)

static void timeouts(void) {
    int epoll = epoll_create1(0), semaphore = semget(IPC_PRIVATE, 1, 0600);
    aio_context_t aio = 0;
    int has_aio = syscall(SYS_io_setup, 1, &aio) == 0;
    sigset_t user;
    sigemptyset(&user), sigaddset(&user, SIGUSR2);
    while (goes_on()) {
        TIMES_OUT(epoll_wait(epoll, &(struct epoll_event){0}, 1, WAIT_MS) == 0);
        CHECK(epoll_wait(epoll, &(struct epoll_event){0}, 1, WAIT_MS) == 0);
        TIMES_OUT(FAILS(sigtimedwait(&user, NULL, &WAIT), EAGAIN));
        TIMES_OUT(poll(NULL, 0, WAIT_MS) == 0);
        TIMES_OUT(nanosleep(&WAIT, NULL) == 0);
        TIMES_OUT(select(0, NULL, NULL, NULL, &(struct timeval){0, WAIT_MS * 1000}) == 0);
        if (semaphore >= 0) TIMES_OUT(FAILS(semtimedop(semaphore, &(struct sembuf){0, -1, 0}, 1, &WAIT), EAGAIN));
        if (has_aio) TIMES_OUT(syscall(SYS_io_getevents, aio, 1, 1, &(struct io_event){0}, &WAIT) == 0);
    }
    semctl(semaphore, 0, IPC_RMID);
}

static void socket_timeouts(void) {
    struct sockaddr_in address;
    int listener = listen_tcp(&address, 1), local[2], tcp[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, local) == 0);
    tcp_pair(tcp);
    set_timeout(listener, SO_RCVTIMEO, WAIT_MS), set_timeout(local[0], SO_RCVTIMEO, WAIT_MS);
    set_timeout(tcp[0], SO_RCVTIMEO, WAIT_MS);
    while (goes_on()) {
        compute(3000);
        CHECK(FAILS(accept(listener, NULL, NULL), EAGAIN));
        compute(3000);
        CHECK(FAILS(read(local[0], buffer, 10), EAGAIN));
        compute(3000);
        CHECK(write(tcp[1], "ab", 2) == 2 && poll(&(struct pollfd){tcp[0], POLLIN}, 1, -1) == 1);
        CHECK(recv(tcp[0], buffer, 10, MSG_WAITALL) == 2);
    }
}

static void connects(void) {
    struct sockaddr_in address;
    int listener = listen_tcp(&address, 8);
    for (int left = 2000; left-- && goes_on();) {
        int client = socket(AF_INET, SOCK_STREAM, 0);
        set_timeout(client, SO_SNDTIMEO, 30000);
        CHECK(connect(client, (void *)&address, sizeof address) == 0);
        CHECK(close(accept(listener, NULL, NULL)) == 0 && close(client) == 0);
    }
}

static void devices(void) {
    int zero = open("/dev/zero", O_RDONLY), random = open("/dev/urandom", O_RDONLY);
    while (goes_on()) {
        CHECK(getrandom(buffer, BYTES, 0) == BYTES && read(random, buffer, BYTES) == BYTES);
        CHECK(readv(zero, (struct iovec[]){{buffer, 100000}, {buffer + 100000, BYTES - 100000}}, 2) == BYTES);
        CHECK(buffer[0] == 0 && !memcmp(buffer, buffer + 1, BYTES - 1));
    }
}

static void files(void) {
    int from = memfd_create("from", 0), to = memfd_create("to", 0);
    CHECK(write(from, pattern, BYTES) == BYTES);
    while (goes_on()) {
        CHECK(ftruncate(to, 0) == 0 && lseek(to, 0, SEEK_SET) == 0);
        CHECK(sendfile(to, from, &(off_t){0}, BYTES) == BYTES);
        CHECK(syscall(SYS_copy_file_range, from, &(off_t){0}, to, NULL, BYTES + 1, 0) == BYTES);
        CHECK(lseek(to, 0, SEEK_CUR) == 2 * BYTES);
        CHECK(pread(to, buffer, BYTES, 0) == BYTES && !memcmp(buffer, pattern, BYTES));
        CHECK(pread(to, buffer, BYTES, BYTES) == BYTES && !memcmp(buffer, pattern, BYTES));
    }
}

/* Sends the pattern again and again to a child, which checks every byte. */
static void stream(int out, int in, int is_socket) {
    int file = memfd_create("pattern", 0), acknowledgement[2];
    CHECK(write(file, pattern, BYTES) == BYTES && pipe(acknowledgement) == 0);
    pid_t child = fork();
    while (child == 0) {
        for (long done = 0, got; done < BYTES; done += got) {
            got = is_socket ? recv(in, buffer, BYTES, MSG_WAITALL) : read(in, buffer + done, BYTES - done);
            CHECK(is_socket ? got == BYTES : got > 0);
        }
        CHECK(!memcmp(buffer, pattern, BYTES) && write(acknowledgement[1], "", 1) == 1);
        compute(rand() % 1000);
    }
    close(acknowledgement[1]), close(in);
    struct iovec parts[] = {{pattern, 1000}, {pattern + 1000, BYTES - 1000}};
    for (int turn = 0; goes_on(); turn++) {
        struct mmsghdr batch[] = {{{.msg_iov = parts, .msg_iovlen = 1}}, {{.msg_iov = parts + 1, .msg_iovlen = 1}}};
        switch (turn % (is_socket ? 5 : 2)) {
        case 0: CHECK(write(out, pattern, BYTES) == BYTES); break;
        case 1: CHECK(writev(out, parts, 2) == BYTES); break;
        case 2: CHECK(sendmsg(out, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0) == BYTES); break;
        case 3: CHECK(sendfile(out, file, &(off_t){0}, BYTES) == BYTES); break;
        case 4: CHECK(syscall(SYS_sendmmsg, out, batch, 2, 0) == 2 && batch[1].msg_len == BYTES - 1000); break;
        }
        CHECK(read(acknowledgement[0], buffer, 1) == 1);
    }
    CHECK(kill(child, SIGTERM) == 0 && reap(child) == SIGTERM);
}

static void pipes(void) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    stream(ends[1], ends[0], 0);
}

static void unix_sockets(void) {
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    stream(ends[1], ends[0], 1);
}

static void tcp_sockets(void) {
    int ends[2];
    tcp_pair(ends);
    stream(ends[0], ends[1], 1);
}

static void terminals(void) {
    struct termios raw;
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    CHECK(unlockpt(master) == 0);
    int slave = open(ptsname(master), O_RDWR | O_NOCTTY);
    CHECK(tcgetattr(slave, &raw) == 0);
    cfmakeraw(&raw);
    CHECK(tcsetattr(slave, TCSANOW, &raw) == 0);
    stream(slave, master, 0);
}

/* Small writes that block, which the kernel itself restarts. */
static void full_pipe(void) {
    int ends[2];
    CHECK(pipe(ends) == 0 && fcntl(ends[0], F_SETPIPE_SZ, 4096) > 0);
    pid_t child = fork();
    close(ends[child == 0]);
    for (long got; child == 0;) {
        if ((got = read(ends[0], buffer, 4096)) == 0) _exit(0);
        CHECK(got == 4096 && !memcmp(buffer, pattern, 4096));
    }
    while (now_ms() < deadline_ms) CHECK(write(ends[1], pattern, 4096) == 4096);
    CHECK(close(ends[1]) == 0 && reap(child) == 0);
}

static void rings(void) {
    volatile unsigned *completed;
    struct io_uring_params probe = {0};
    if (syscall(SYS_io_uring_setup, 8, &probe) < 0 || !(probe.features & IORING_FEAT_EXT_ARG)) return;
    int ring = uring_polling(NULL, 0, &completed), flags = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG;
    struct io_uring_getevents_arg limit = {.ts = (long)&(long long[]){0, WAIT_MS * MS}};
    while (goes_on()) TIMES_OUT(FAILS(syscall(SYS_io_uring_enter, ring, 0, 1, flags, &limit, sizeof limit), ETIME));
}

static void forks(void) {
    char *memory = malloc(64 << 20);
    memset(memory, 1, 64 << 20);
    while (goes_on()) {
        pid_t child = fork();
        if (child == 0) _exit(memory[rand() % 1000]);
        CHECK(WEXITSTATUS(reap(child)) == 1);
    }
    free(memory);
}

static atomic_int is_spinning, handled_by;

static void *spin(void *unused) {
    while (is_spinning) continue;
    return unused;
}

static void note_thread(int signal, siginfo_t *info, void *context) {
    handled_by = info->si_code == SI_USER ? syscall(SYS_gettid) : -1;
}

/* While a sibling computes, children end, and then send a signal that only the main thread would take. */
static void siblings(void) {
    pthread_t sibling;
    int epoll = epoll_create1(0);
    is_spinning = 1;
    CHECK(pthread_create(&sibling, NULL, spin, NULL) == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = note_thread, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
    while (goes_on()) {
        pid_t child = fork();
        if (child == 0) usleep(2000), _exit(0);
        CHECK(epoll_wait(epoll, &(struct epoll_event){0}, 1, 10) == 0 && reap(child) == 0);
        handled_by = 0;
        if ((child = fork()) == 0) send_when_asleep(getppid(), SIGUSR1), usleep(2000), _exit(0);
        CHECK(reap(child) == 0);
        while (!handled_by) usleep(100);
        CHECK(handled_by == getpid());
    }
    is_spinning = 0;
    pthread_join(sibling, NULL);
}

/* Forbids the calls that a restart could add to the program's own. */
static void install_filter(void) {
    struct sock_filter filter[] = {LOAD_NUMBER, ON(restart_syscall, SECCOMP_RET_KILL_PROCESS),
                                   ON(ppoll, SECCOMP_RET_KILL_PROCESS), ON(getsockopt, SECCOMP_RET_KILL_PROCESS),
                                   OTHERWISE(SECCOMP_RET_ALLOW)};
    install("prctl", filter, sizeof filter);
}

int main(int count, char **words) {
#define CASE(name) {#name, name}
    struct { const char *name; void (*run)(void); } cases[] = {
        CASE(timeouts), CASE(socket_timeouts), CASE(connects), CASE(devices), CASE(files), CASE(pipes),
        CASE(unix_sockets), CASE(tcp_sockets), CASE(terminals), CASE(full_pipe), CASE(rings), CASE(forks),
        CASE(siblings)};
    CHECK(count > 1);
    int is_filtered = count > 2 && IS(words[2], "filtered"), first_name = 2 + is_filtered;
    if (is_filtered) install_filter();
    for (int i = 0; i < BYTES; i++) pattern[i] = rand();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        int is_wanted = count == first_name;
        for (int j = first_name; j < count; j++) is_wanted |= IS(words[j], cases[i].name);
        if (!is_wanted) continue;
        deadline_ms = now_ms() + atol(words[1]);
        cases[i].run();
        dprintf(1, "%s ok\n", cases[i].name);
    }
}
