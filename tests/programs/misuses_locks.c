/* Prints what locking gives where trying gives something else, and takes two locks in both orders. */
#include <pthread.h>

#include "emit.h"

static pthread_mutex_t robust, checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP, plain[2];

static void *lock(void *mutex) { return printf("%d\n", pthread_mutex_lock(mutex)), NULL; }

static void lock_in_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, lock, &robust), pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
    pthread_mutexattr_t attributes;
    for (int first = 0; first < 2; first++) {
        lock(plain + first), lock(plain + !first);
        pthread_mutex_unlock(plain + !first), pthread_mutex_unlock(plain + first);
    }
    if (argc > 1) return 0;
    lock(&checked), lock(&checked);
    pthread_mutexattr_init(&attributes), pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&robust, &attributes);
    lock_in_thread(), lock(&robust), pthread_mutex_unlock(&robust), lock(&robust), lock_in_thread();
}
