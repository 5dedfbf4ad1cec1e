/* Does what its argument names, and fails if an attach makes any difference. It ends with stdin or at SIGUSR1. */
#include "emit.h"
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>

static volatile int is_over;
static _Alignas(65536) char megabyte[1 << 20];

static void on_signal(int signal) { is_over = 1; }

static void *allocate(void *seed) {
    unsigned state = (long)seed;
    char *blocks[64] = {0};
    while (!is_over) {
        int index = (state = state * 1103515245 + 12345) >> 16 & 63;
        CHECK(!blocks[index] || *blocks[index] == index);
        free(blocks[index]);
        *(blocks[index] = malloc(1 + (state >> 8 & 8191))) = index;
    }
    return NULL;
}

#ifdef __aarch64__
/* Keeps values in x7, x16, errno and a vector register: all of it, if the CPU has SVE. */
static void compute(void) {
    long sum, x7, x16, has_sve = getauxval(AT_HWCAP) & HWCAP_SVE;
    errno = 4242;
    __asm__ volatile(".arch_extension sve; mov x7, #77; mov x16, #78; movi v31.16b, #1\n"
                     "cbz %[has_sve], 1f; mov z31.b, #1; ptrue p7.b\n"
                     "1: ldr %w[sum], %[is_over]; cbz %w[sum], 1b\n"
                     "mov %[x7], x7; mov %[x16], x16; cbnz %[has_sve], 2f\n"
                     "addv b31, v31.16b; fmov %[sum], d31; sub %[sum], %[sum], #16; b 3f\n"
                     "2: uaddv d31, p7, z31.b; fmov %[sum], d31; decb %[sum]; 3:"
                     : [sum] "=&r"(sum), [x7] "=&r"(x7), [x16] "=&r"(x16)
                     : [has_sve] "r"(has_sve), [is_over] "m"(is_over)
                     : "x7", "x16", "v31", "memory");
    CHECK(sum == 0 && x7 == 77 && x16 == 78 && errno == 4242);
}
#else
/* Keeps values in the upper halves of vector registers, in the red zone and in errno, and the direction flag set. */
static void compute(void) {
    long left = 0, pattern[4] = {1, 2, 3, 4}, after[4];
    errno = 4242;
    __asm__ volatile("vmovdqu %2, %%ymm15; movq $77, -120(%%rsp); std\n"
                     "1: cmpl $0, %3; je 1b\n"
                     "cld; vmovdqu %%ymm15, %0; movq -120(%%rsp), %1"
                     : "=m"(after), "=r"(left) : "m"(pattern), "m"(is_over) : "xmm15", "memory");
    CHECK(!memcmp(pattern, after, sizeof after) && left == 77 && errno == 4242);
}
#endif

static int hold_loader(struct dl_phdr_info *info, size_t size, void *unused) {
    dprintf(1, "%d\n", gettid());
    /* It waits as libc does for a lock, so it is never the thread that is borrowed. */
    while (!is_over) syscall(SYS_futex, &(int){2}, FUTEX_WAIT_PRIVATE, 2, &(struct timespec){600});
    return 1;
}

static void *with_loader_held(void *unused) { return dl_iterate_phdr(hold_loader, NULL), NULL; }

static void wait_in_handler(int signal) {
    dprintf(1, "in a handler\n");
    CHECK(read(0, &(char){0}, 1) == 0 && !mprotect(megabyte, 4096, PROT_READ | PROT_WRITE));
}

/* The fault comes inside libc. */
static void fault_and_wait(void) {
    signal(SIGSEGV, wait_in_handler), mprotect(megabyte, 4096, PROT_NONE);
    snprintf(megabyte, 9, "%d", getpid());
}

int main(int argc, char **argv) {
    struct pollfd input = {0, POLLIN};
    struct epoll_event event = {EPOLLIN};
    sigset_t blocked, now;
    pthread_t threads[2];
    int epoll = epoll_create1(0);
    sigemptyset(&blocked), sigaddset(&blocked, SIGUSR2), sigprocmask(SIG_SETMASK, &blocked, NULL);
    signal(SIGUSR1, on_signal), epoll_ctl(epoll, EPOLL_CTL_ADD, 0, &event);
    dprintf(1, "%d\n", getpid());
#define MODE(name) else if (!strcmp(argv[1], name))
    if (!strcmp(argv[1], "read")) CHECK(read(0, &event, 1) == 0);
    MODE("poll") CHECK(poll(&input, 1, 600000) == 1);
    MODE("ppoll") CHECK(ppoll(&input, 1, NULL, &(sigset_t){0}) == 1);
    MODE("epoll") CHECK(epoll_wait(epoll, &event, 1, 600000) == 1);
    MODE("sleep") CHECK(sleep(600) > 0 && is_over);
    MODE("write") CHECK(write(9, megabyte, sizeof megabyte) == sizeof megabyte);
    MODE("writev") CHECK(writev(9, &(struct iovec){megabyte, sizeof megabyte}, 1) == sizeof megabyte);
    MODE("stream") while (!is_over) CHECK(write(9, megabyte, sizeof megabyte) == sizeof megabyte || is_over);
    MODE("dlerror") CHECK(!dlopen("/absent", RTLD_NOW) && dprintf(1, "failed\n") && !read(0, &event, 1) && strstr(dlerror(), "/absent"));
    MODE("in-handler") fault_and_wait();
    MODE("malloc") allocate(NULL);
    MODE("threads") {
        for (long i = 0; i < 2; i++) pthread_create(threads + i, NULL, allocate, (void *)(i + 1));
        allocate(NULL), pthread_join(threads[0], NULL), pthread_join(threads[1], NULL);
    }
    MODE("compute") compute();
    MODE("locked") pthread_create(threads, NULL, with_loader_held, NULL), compute(), pthread_join(threads[0], NULL);
    else abort();
    sigprocmask(SIG_SETMASK, NULL, &now);
    CHECK(sigismember(&now, SIGUSR2) && !sigismember(&now, SIGTERM) && (getenv("MAY_LEAK") || dup(0) == epoll + 1));
    return 7;
}
