/* With -DLIBRARY it wraps libc's functions and counts their calls. The program makes each call, and prints the counts. */
#include <dlfcn.h>

#ifdef LIBRARY
int counts[6];

#define WRAP(index, name) \
    long name(long a, long b, long c, long d, long e, long f, long g) { \
        return counts[index]++, ((long (*)())dlsym(RTLD_NEXT, #name))(a, b, c, d, e, f, g); \
    }

WRAP(0, getenv) WRAP(1, syscall) WRAP(2, pthread_mutex_lock) WRAP(3, prctl) WRAP(4, ptrace) WRAP(5, usleep)
#else
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "emit.h"

extern int counts[6];

int main(void) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    int word = 0;
    clearenv(), getenv("HOME"), syscall(SYS_getpid), syscall(SYS_futex, &word, 0, 1, NULL), pthread_mutex_lock(&mutex);
    prctl(PR_GET_DUMPABLE), ptrace(PTRACE_CONT, getpid(), 0, 0), usleep(1000);
    for (int i = 0; i < 6; i++) printf("%d ", counts[i]);
    emit("wrapped", 1);
}
#endif
