// Makes the blocking calls that its argument names.
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static const struct timespec past, brief = {0, 1000};
static int ends[2];
static sigjmp_buf out;

static void each_kind(void) {
    char byte, line[9];
    sem_t semaphore;
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    errno = EDOM;
    write(ends[1], "ab\ncd\n", 6), recv(ends[0], &byte, 1, 0), close(open("/dev/null", O_RDONLY));
    FILE *stream = fdopen(ends[0], "r");
    fgets(line, sizeof line, stream), fgets(line, sizeof line, stream);
    poll(NULL, 0, 1), select(0, NULL, NULL, NULL, &(struct timeval){0, 1}), nanosleep(&brief, NULL);
    epoll_wait(epoll_create(1), &(struct epoll_event){0}, 1, 1);
    sem_init(&semaphore, 0, 1), sem_wait(&semaphore);
    pthread_mutex_lock(&mutex), pthread_cond_timedwait(&condition, &mutex, &past);
    if (errno != EDOM || pthread_mutex_timedlock(&mutex, &past) != ETIMEDOUT) abort();
    if (read(-1, &byte, 1) != -1 || errno != EBADF) abort();
    if (syscall(SYS_futex, &(int){0}, FUTEX_WAIT, 0, &brief, 0, 0) != -1 || errno != ETIMEDOUT) abort();
    syscall(SYS_futex, &(int){0}, FUTEX_WAKE, 1, 0, 0, 0);
    if (!fork()) _exit(0);
    waitpid(-1, NULL, 0);
}

static void *lock(void *unused) { return pthread_mutex_lock(&mutex), NULL; }
static void say_cleaned(void *unused) { puts("cleaned up"); }

static void *read_for_ever(void *unused) {
    pthread_cleanup_push(say_cleaned, NULL);
    read(ends[0], &(char){0}, 1);
    pthread_cleanup_pop(0);
    return NULL;
}

static void say_signalled(int number) { write(1, "signalled\n", 10); }
static void jump(int number) { siglongjmp(out, 1); }

#if defined __GLIBC__ && defined __x86_64__
#define HAS_OLD_VERSION
int old_init(void *, void *), old_timedwait(void *, pthread_mutex_t *, const struct timespec *);
__asm__(".symver old_init, pthread_cond_init@GLIBC_2.2.5; .symver old_timedwait, pthread_cond_timedwait@GLIBC_2.2.5");

// An old condition variable is one pointer, and the new function would write past it.
static void old_version(void) {
    long condition[8];
    memset(condition, 0x5a, sizeof condition);
    old_init(condition, NULL), pthread_mutex_lock(&mutex);
    if (old_timedwait(condition, &mutex, &past) != ETIMEDOUT) abort();
    for (int i = 1; i < 8; i++)
        if (condition[i] != 0x5a5a5a5a5a5a5a5a) abort();
}
#endif

int main(int argc, char **argv) {
    pthread_t thread;
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
#define MODE(name) if (!strcmp(argv[1], name))
    MODE("each") each_kind();
    MODE("cancel") pthread_create(&thread, NULL, read_for_ever, NULL), pthread_cancel(thread), pthread_join(thread, NULL);
    MODE("sleeps") usleep(1), usleep(300000);
    MODE("flood") for (int i = 0; i < 100000; i++) write(-1, "", 0);
    MODE("jump") {
        signal(SIGALRM, jump);
        if (!sigsetjmp(out, 1)) ualarm(1000, 0), pause();
        nanosleep(&brief, NULL);
    }
    MODE("hang") {
        signal(SIGUSR1, say_signalled), pthread_mutex_lock(&mutex), pthread_create(&thread, NULL, lock, NULL);
        printf("%d\n", getpid()), fflush(stdout), read(0, &(char){0}, 1);
    }
#ifdef HAS_OLD_VERSION
    MODE("old") old_version();
#endif
}
