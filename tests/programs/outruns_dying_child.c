/* Exits the moment that its child has, while the kernel is still freeing the child's memory. */
#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "emit.h"

int main(void) {
    pthread_mutex_t *life = mmap(0, sizeof *life, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    int locked[2];
    char byte;
    CHECK(pthread_mutex_init(life, &robust) == 0 && pipe(locked) == 0);
    if (fork() == 0) {
        CHECK(pthread_mutex_lock(life) == 0);
        write(locked[1], "", 1);
        prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
        CHECK(mmap(0, 64 << 20, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) != MAP_FAILED);
        _exit(3);
    }
    read(locked[0], &byte, 1);
    CHECK(pthread_mutex_lock(life) == EOWNERDEAD);
    _exit(0);
}
