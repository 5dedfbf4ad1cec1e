/* Blocks for ever in the way that its argument names. Some of the ways are deadlocks. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t mutexes[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t both;
static sem_t semaphore;
static char buffer[1 << 20];

static pthread_t start(void *(*work)(void *), long argument) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, (void *)argument);
    return thread;
}

static void *lock_both(void *first) {
    pthread_mutex_lock(&mutexes[(long)first]);
    pthread_barrier_wait(&both);
    pthread_mutex_lock(&mutexes[!first]);
    return NULL;
}

static void *lock_and_end(void *unused) { return pthread_mutex_lock(mutexes), unused; }

static void *lock_and_sleep(void *unused) {
    pthread_mutex_lock(mutexes);
    pthread_barrier_wait(&both);
    return sleep(1000), unused;
}

static void *beat(void *unused) {
    while (!usleep(10000)) {}
    return unused;
}

static void abba(int protocol) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setprotocol(&attributes, protocol);
    pthread_mutex_init(mutexes, &attributes);
    start(beat, 0), start(lock_both, 0);
    pthread_join(start(lock_both, 1), NULL);
}

static void lock_file(const char *name, int is_posix) {
    int fd = open(name, O_RDWR | O_CREAT, 0600);
    /* The kernel itself finds cycles of POSIX locks alone. */
    is_posix ? lockf(fd, F_LOCK, 0) : flock(fd, LOCK_EX);
}

static void lock_files(int has_posix) {
    int pair[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    int side = !fork();
    lock_file(side ? "a" : "b", has_posix && side);
    write(pair[side], "", 1), read(pair[side], buffer, 1);
    lock_file(side ? "b" : "a", has_posix && !side);
}

static void connect_tcp(int pair[2]) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t len = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    bind(listener, (void *)&address, len), listen(listener, 1), getsockname(listener, (void *)&address, &len);
    connect(pair[0] = socket(AF_INET, SOCK_STREAM, 0), (void *)&address, len);
    pair[1] = accept(listener, NULL, NULL);
}

/* Returns one end to each of two processes. */
static int split(int is_tcp) {
    int pair[2];
    is_tcp ? connect_tcp(pair) : (void)socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    int side = !fork();
    return close(pair[!side]), pair[side];
}

static void post(int signal) { sem_post(&semaphore); }

#define CASE(name) if (!strcmp(argv[1], name))

int main(int argc, char **argv) {
    int ends[2];
    pthread_barrier_init(&both, NULL, 2);
    sem_init(&semaphore, 0, 0);
    CASE("abba") abba(PTHREAD_PRIO_NONE);
    CASE("abba-pi") abba(PTHREAD_PRIO_INHERIT);
    CASE("relock") start(beat, 0), pthread_mutex_lock(mutexes), pthread_mutex_lock(mutexes);
    CASE("dead-owner") start(beat, 0), pthread_join(start(lock_and_end, 0), NULL), pthread_mutex_lock(mutexes);
    CASE("fork-with-lock") {
        start(lock_and_sleep, 0), pthread_barrier_wait(&both);
        fork() ? wait(NULL) : pthread_mutex_lock(mutexes);
    }
    CASE("flock") lock_files(0);
    CASE("lockf") lock_files(1);
    CASE("both-write") for (int fd = split(0); write(fd, buffer, sizeof buffer) > 0;) {}
    CASE("both-read-tcp") read(split(1), buffer, 1);
    CASE("unclosed-pipe") pipe(ends), read(ends[0], buffer, 1);

    CASE("sleeping-owner") start(lock_and_sleep, 0), pthread_barrier_wait(&both), pthread_mutex_lock(mutexes);
    CASE("alarm") signal(SIGALRM, post), alarm(1000), sem_wait(&semaphore);
    CASE("until-term") signal(SIGTERM, post), sem_wait(&semaphore);
    CASE("stopped") {
        pipe(ends);
        /* The kernel continues it when its group is orphaned, and it survives that if SIGHUP is ignored. */
        if (fork() == 0) for (;;) raise(SIGSTOP);
        read(ends[0], buffer, 1);
    }
    CASE("socket-timeout") {
        int fd = split(0);
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){1000, 0}, sizeof(struct timeval));
        read(fd, buffer, 1);
    }
    CASE("fifo") mkfifo("fifo", 0600), read(open("fifo", O_RDWR), buffer, 1);
    CASE("server") {
        int listener = socket(AF_UNIX, SOCK_STREAM, 0);
        bind(listener, &(struct sockaddr){AF_UNIX, "server"}, sizeof(struct sockaddr)), listen(listener, 1);
        accept(listener, NULL, NULL);
    }
    CASE("inherited-pipe") open("/proc/self/fd/3", O_WRONLY), read(3, buffer, 1);
    fprintf(stderr, "%s did not block: %m\n", argv[1]);
    return 1;
}
