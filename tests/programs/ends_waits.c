/* The main thread waits in one way after another, and a child or a thread ends each wait. It prints what the recording
   should say of each: function|kind|id|name|room|outcome|waker. A * stands for anything. A line that begins with ? has
   a waker that a busy machine may hide, and comes several times. */
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sem.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "disturb.h"

#ifdef __GLIBC__
#define SEMAPHORES "/dev/shm/sem."
/* The one hooked function that has seven arguments. */
extern ssize_t __recvfrom_chk(int, void *, size_t, size_t, int, void *, socklen_t *);
#define recvfrom(fd, buffer, size, ...) __recvfrom_chk(fd, buffer, size, size, __VA_ARGS__)
#else
#define SEMAPHORES "/dev/shm/"
#endif

#define SAYS(format, ...) (printf(format "\n", ##__VA_ARGS__), fflush(stdout))
#define OFTEN for (int round = 0; round < 12; round++)
/* A child does this once the main thread is asleep, and stays until it is reaped. */
#define IN_CHILD(...)                                                                                                  \
    if (!(waker = fork())) {                                                                                           \
        await_state(main_pid, "S");                                                                                    \
        __VA_ARGS__;                                                                                                   \
        for (;;) pause();                                                                                              \
    }

static pid_t main_pid;
static volatile pid_t waker;
static char byte, bulk[1 << 20];

static void dismiss(void) { kill(waker, SIGKILL), waitpid(waker, NULL, 0); }

static void echo_after_exec(int fd) { dup2(fd, 1), execl("/bin/sh", "sh", "-c", "echo", NULL); }

static long inode(int fd) {
    struct stat status;
    CHECK(fstat(fd, &status) == 0);
    return status.st_ino;
}

static void pipes(void) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    long id = inode(ends[0]);
    IN_CHILD(write(ends[1], "x", 1));
    read(dup(ends[0]), &byte, 1), SAYS("read|Pipe|%ld||false|Returned|%d", id, waker), dismiss();
    IN_CHILD(write(ends[1], "x\n", 2));
    fgets(bulk, 9, fdopen(ends[0], "r")), SAYS("fgets|Pipe|%ld||false|Returned|%d", id, waker), dismiss();
    IN_CHILD(echo_after_exec(ends[1]));
    read(ends[0], &byte, 1), SAYS("read|Pipe|%ld||false|Returned|%d", id, waker), dismiss();
    IN_CHILD(for (;;) read(ends[0], bulk, sizeof bulk));
    write(ends[1], bulk, sizeof bulk), SAYS("write|Pipe|%ld||true|Returned|%d", id, waker), dismiss();
    OFTEN {
        CHECK(pipe2(ends, O_NONBLOCK) == 0);
        read(ends[0], &byte, 1), SAYS("read|Pipe|%ld||false|DidNotWait|0", inode(ends[0]));
        fcntl(ends[0], F_SETFL, 0);
        IN_CHILD(close(ends[1]));
        close(ends[1]), read(ends[0], &byte, 1), SAYS("?read|Pipe|%ld||false|Returned|%d", inode(ends[0]), waker);
        dismiss();
        unlink("fifo"), mkfifo("fifo", 0600);
        IN_CHILD(open("fifo", O_WRONLY));
        int fifo = open("fifo", O_RDONLY);
        SAYS("?open|Pipe|%ld|fifo|false|Returned|%d", inode(fifo), waker), dismiss();
    }
}

static void stream_socket(int family, void *address, socklen_t size, const char *path) {
    int listener = socket(family, SOCK_STREAM, 0), client = -1;
    char name[64];
    CHECK(bind(listener, address, size) == 0 && listen(listener, 1) == 0 && getsockname(listener, address, &size) == 0);
    path ? sprintf(name, "%s", path) : sprintf(name, "127.0.0.1:%d", ntohs(((struct sockaddr_in *)address)->sin_port));
    OFTEN {
        IN_CHILD(connect(client = socket(family, SOCK_STREAM, 0), address, size), read(client, &byte, 1),
                 await_state(main_pid, "S"), send(client, "x", 1, 0));
        int server = accept(listener, NULL, NULL);
        SAYS("?accept|Listener|%ld|%s|false|Returned|%d", inode(listener), name, waker);
        write(server, "x", 1), recv(server, &byte, 1, 0);
        SAYS("recv|Socket|%ld|%s|false|Returned|%d", inode(server), path ? path : "*", waker), dismiss();
    }
    connect(client = socket(family, SOCK_STREAM, 0), address, size);
    SAYS("connect|Socket|%ld|%s|false|Returned|0", inode(client), name);
    IN_CHILD(shutdown(accept(listener, NULL, NULL), SHUT_WR));
    read(client, &byte, 1), SAYS("read|Socket|%ld|%s|false|Returned|%d", inode(client), name, waker), dismiss();
}

static void sockets(void) {
    struct sockaddr_in inet = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}}, datagram = inet;
    stream_socket(AF_INET, &inet, sizeof inet, NULL);
    unlink("door"), stream_socket(AF_UNIX, &(struct sockaddr_un){AF_UNIX, "door"}, sizeof(struct sockaddr_un), "door");
    int udp = socket(AF_INET, SOCK_DGRAM, 0), pair[2];
    bind(udp, (void *)&datagram, sizeof datagram), getsockname(udp, (void *)&datagram, &(socklen_t){sizeof datagram});
    OFTEN {
        IN_CHILD(sendto(socket(AF_INET, SOCK_DGRAM, 0), "x", 1, 0, (void *)&datagram, sizeof datagram));
        CHECK(recvfrom(udp, &byte, 1, 0, (void *)&inet, &(socklen_t){sizeof inet}) == 1);
        SAYS("?recvfrom|Listener|%ld|127.0.0.1:%d|false|Returned|%d", inode(udp), ntohs(datagram.sin_port), waker);
        dismiss();
    }
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    IN_CHILD(echo_after_exec(pair[1]));
    read(pair[0], &byte, 1), SAYS("read|Socket|%ld||false|Returned|%d", inode(pair[0]), waker), dismiss();
    set_timeout(pair[0], SO_RCVTIMEO, 20);
    recv(pair[0], &byte, 1, 0), SAYS("recv|Socket|%ld||false|TimedOut|0", inode(pair[0]));
}

static void polls(void) {
    int idle[2], ends[2], event = eventfd(0, 0), epoll = epoll_create1(0);
    CHECK(pipe(idle) == 0 && pipe(ends) == 0);
    struct pollfd polled[] = {{idle[0], POLLIN}, {ends[0], POLLIN}};
    poll(polled, 2, 0), SAYS("poll|Descriptors|0||false|DidNotWait|0");
    poll(polled, 2, 1), SAYS("poll|Descriptors|0||false|TimedOut|0");
    select(0, NULL, NULL, NULL, &(struct timeval){0, 1000}), SAYS("select|Timer|0||false|TimedOut|0");
    IN_CHILD(write(ends[1], "x", 1));
    poll(polled, 2, -1), SAYS("poll|Pipe|%ld||false|Returned|%d", inode(ends[0]), waker), dismiss();
    read(ends[0], &byte, 1);
    fd_set set;
    FD_ZERO(&set);
    FD_SET(idle[0], &set), FD_SET(ends[0], &set);
    IN_CHILD(write(ends[1], "x", 1));
    select(FD_SETSIZE, &set, NULL, NULL, NULL), SAYS("select|Pipe|%ld||false|Returned|%d", inode(ends[0]), waker);
    dismiss();
    epoll_ctl(epoll, EPOLL_CTL_ADD, idle[0], &(struct epoll_event){EPOLLIN, {.ptr = idle}});
    epoll_ctl(dup(epoll), EPOLL_CTL_ADD, event, &(struct epoll_event){EPOLLIN, {.ptr = &event}});
    IN_CHILD(eventfd_write(event, 1));
    epoll_wait(epoll, &(struct epoll_event){0}, 1, -1), SAYS("epoll_wait|EventFd|0||false|Returned|%d", waker);
    dismiss();
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t semaphore;
static volatile int step, word;

static void after_step(int wanted) {
    while (step != wanted) usleep(100);
    await_state(main_pid, "S");
}

static void *end_lock_waits(void *unused) {
    pthread_mutex_lock(&mutex), pthread_rwlock_rdlock(&rwlock), waker = syscall(SYS_gettid);
    after_step(1), pthread_mutex_unlock(&mutex);
    after_step(2), pthread_rwlock_unlock(&rwlock);
    after_step(3), pthread_cond_signal(&condition);
    after_step(4), sem_post(&semaphore);
    after_step(5), pthread_barrier_wait(&barrier);
    after_step(6), word = 1, syscall(SYS_futex, &word, 129, 1);
    after_step(7);
    return unused;
}

static void locks(void) {
    pthread_t thread;
    sem_init(&semaphore, 0, 0), pthread_barrier_init(&barrier, NULL, 2), waker = 0;
    pthread_create(&thread, NULL, end_lock_waits, NULL);
    while (!waker) usleep(100);
#define WAITS(kind, function, object, ...)                                                                             \
    step++, function(&object, ##__VA_ARGS__), SAYS(#function "|" kind "|%ld||false|Returned|%d", (long)&object, waker)
    WAITS("Mutex", pthread_mutex_lock, mutex);
    WAITS("Mutex", pthread_rwlock_wrlock, rwlock);
    WAITS("Condition", pthread_cond_wait, condition, &mutex);
    WAITS("Semaphore", sem_wait, semaphore);
    WAITS("Condition", pthread_barrier_wait, barrier);
    step++, syscall(SYS_futex, &word, 128, 0, NULL), SAYS("futex|Futex|%ld||false|Returned|%d", (long)&word, waker);
    step++, pthread_join(thread, NULL), SAYS("pthread_join|Thread|%d||false|Returned|0", waker);
    pthread_cond_timedwait(&condition, &mutex, &(struct timespec){1});
    SAYS("pthread_cond_timedwait|Condition|%ld||false|TimedOut|0", (long)&condition);
}

static void shared_locks(void) {
    char name[64];
    struct stat status;
    sprintf(name, "%sforkline-%d", SEMAPHORES, main_pid);
    sem_t *named = sem_open(name + strlen(SEMAPHORES), O_CREAT | O_EXCL, 0600, 0);
    CHECK(stat(name, &status) == 0 && sem_unlink(name + strlen(SEMAPHORES)) == 0);
    IN_CHILD(sem_post(named));
    sem_wait(named), SAYS("sem_wait|SharedSemaphore|%ld||false|Returned|%d", (long)status.st_ino, waker), dismiss();
    int set = semget(IPC_PRIVATE, 1, 0600);
    OFTEN {
        IN_CHILD(semop(set, &(struct sembuf){0, 1}, 1));
        semop(set, &(struct sembuf){0, -1}, 1), SAYS("?semop|SharedSemaphore|%d||false|Returned|%d", set, waker);
        dismiss();
    }
    semctl(set, 0, IPC_RMID);
    volatile int *is_held = mmap(NULL, 4, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int uses_flock = 0; uses_flock < 2; uses_flock++) {
#define LOCK(fd) (uses_flock ? flock(fd, LOCK_EX) : fcntl(fd, F_SETLKW, &(struct flock){F_WRLCK}))
        int file = open("lock", O_RDWR | O_CREAT, 0600);
        *is_held = 0;
        if (!(waker = fork())) LOCK(open("lock", O_RDWR)), *is_held = 1, await_state(main_pid, "S"), _exit(0);
        while (!*is_held) {}
        LOCK(file), SAYS("%s|FileLock|%ld|lock|false|Returned|%d", uses_flock ? "flock" : "fcntl", inode(file), waker);
        dismiss(), close(file);
    }
}

static void on_signal(int signal) {}

static void others(void) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    OFTEN {
        IN_CHILD(kill(main_pid, SIGUSR1));
        pause(), SAYS("?pause|Signal|0||false|Returned|%d", waker), dismiss();
        IN_CHILD(kill(main_pid, SIGUSR1));
        nanosleep(&(struct timespec){999}, NULL), SAYS("?nanosleep|Timer|0||false|Interrupted|%d", waker), dismiss();
    }
    IN_CHILD(_exit(0));
    waitpid(waker, NULL, WNOHANG | __WCLONE), SAYS("waitpid|Child|%d||false|DidNotWait|0", waker);
    wait(NULL), SAYS("wait|Child|%d||false|Returned|0", waker);
    pclose(popen("true", "r")), SAYS("pclose|Child|0||false|Returned|0");
    int file = open("data", O_WRONLY | O_CREAT, 0600);
    fsync(file), SAYS("fsync|File|%ld|data|false|Returned|0", inode(file));
    syscall(SYS_close, file), write(file, "x", 1), SAYS("write|Unknown|0||false|Returned|0");
    open("https://me:hunter2@host/a", O_RDONLY), SAYS("open|File|0|https://me:***@host/a|false|Returned|0");
    open("https:/me:hunter2@host/b", O_RDONLY), SAYS("open|File|0|https://me:***@host/b|false|Returned|0");
    char signed_url[400] = "https://host/c?token=";
    memset(strchr(signed_url, 0), 'k', 200), strcat(signed_url, "/and/more/of/it");
    open(signed_url, O_RDONLY), SAYS("open|File|0|https://host/c?token=***...|false|Returned|0");
    getaddrinfo("127.0.0.1", NULL, &(struct addrinfo){AI_NUMERICHOST}, &(struct addrinfo *){0});
    SAYS("getaddrinfo|Lookup|0|127.0.0.1|false|Returned|0");
    void *volatile bad = (void *)8;
    CHECK(open(bad, O_RDONLY) < 0 && connect(socket(AF_INET, SOCK_STREAM, 0), bad, 16) < 0 && poll(bad, 1, 0) < 0);
    CHECK(sendto(socket(AF_INET, SOCK_DGRAM, 0), "x", 1, 0, bad, 16) < 0 && fcntl(1, F_SETLKW, bad) < 0);
}

int main(void) {
    main_pid = getpid();
    pipes(), sockets(), polls(), locks(), shared_locks(), others();
}
