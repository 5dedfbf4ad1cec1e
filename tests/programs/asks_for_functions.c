/* Says which functions its libc has, as portable programs ask: by weak references, and by dlsym. */
#include <dlfcn.h>
#include <stdio.h>

#define ASK(name) \
    extern int name() __attribute__((weak)); \
    printf(#name " %d %d\n", !!name, !!dlsym(RTLD_DEFAULT, #name));

int main(void) {
    ASK(sem_clockwait) ASK(pthread_cond_clockwait) ASK(pthread_clockjoin_np) ASK(epoll_pwait2) ASK(__longjmp_chk)
    ASK(__poll_chk) ASK(sem_wait)
}
