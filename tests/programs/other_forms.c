/* Makes each of the less usual forms of a blocking call once. Locks are held, and streams have empty buffers. */
#include <errno.h>
#include <pthread.h>
#include <sys/uio.h>
#include <threads.h>

#include "emit.h"

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static mtx_t mutex, recursive;
static const struct timespec past = {1};

static int contend(void *unused) {
    CHECK(pthread_rwlock_timedrdlock(&lock, &past) == ETIMEDOUT && pthread_rwlock_timedwrlock(&lock, &past) == ETIMEDOUT);
    CHECK(pthread_rwlock_clockrdlock(&lock, CLOCK_MONOTONIC, &past) == ETIMEDOUT);
    CHECK(pthread_rwlock_clockwrlock(&lock, CLOCK_MONOTONIC, &past) == ETIMEDOUT);
    CHECK(mtx_timedlock(&mutex, &past) == thrd_timedout);
    return 0;
}

static FILE *fresh(void) { return fopen("/dev/zero", "r"); }

int main(int argc, char **argv) {
    char line[64];
    struct iovec byte = {line, 1};
    thrd_t thread;
    cnd_t condition;
    CHECK(fgets(line, 8 + argc, fresh()) && fgets_unlocked(line, 8 + argc, fresh()));
    CHECK(fread(line, 1, 32 + argc, fresh()) && fread_unlocked(line, 1, 32 + argc, fresh()));
    CHECK(preadv2(fileno(fresh()), &byte, 1, -1, 0) == 1 && pwritev2(-1, &byte, 1, -1, 0) == -1);
    mtx_init(&mutex, mtx_timed), mtx_init(&recursive, mtx_recursive), cnd_init(&condition);
    mtx_lock(&mutex), pthread_rwlock_wrlock(&lock), mtx_lock(&recursive), mtx_lock(&recursive);
    CHECK(thrd_create(&thread, contend, NULL) == thrd_success && thrd_join(thread, NULL) == thrd_success);
    CHECK(cnd_timedwait(&condition, &mutex, &past) == thrd_timedout && thrd_sleep(&(struct timespec){0, 1}, NULL) == 0);
    CHECK(pthread_clockjoin_np(pthread_self(), NULL, CLOCK_MONOTONIC, &past) == EDEADLK);
}
