/* sandboxed WHEN [COMMAND...]: installs, by a raw instruction, a filter that kills for any call but the program's own. */
#include <pthread.h>

#include "filter.h"

#define KILL SECCOMP_RET_KILL_PROCESS

static void confine(void) {
    struct sock_filter filter[] = {LOAD_NUMBER,  ALLOW(exit_group),      ALLOW(write),   ALLOW(clone),
                                   ALLOW(wait4), ALLOW(set_robust_list), ALLOW(rt_sigprocmask),
                                   OTHERWISE(KILL)};
    install("instruction", filter, sizeof filter);
}

static void *confined_greeting(void *unused) { confine(), write(1, "hello\n", 6), _exit(0); }

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "before-exec")) {
        struct sock_filter filter[] = {LOAD_NUMBER,       ON(mremap, KILL),  ON(madvise, KILL), ON(getpid, KILL),
                                       ON(getppid, KILL), ON(munlock, KILL), ON(prctl, KILL),   ON(readlink, KILL),
                                       ON(sigaltstack, KILL), OTHERWISE(SECCOMP_RET_ALLOW)};
        install("instruction", filter, sizeof filter);
        CHECK(execv(argv[2], argv + 2) == 0);
    }
    if (!strcmp(argv[1], "at-once")) confined_greeting(NULL);
    if (!strcmp(argv[1], "in-thread")) pthread_create(&(pthread_t){0}, NULL, confined_greeting, NULL), pause();
    if (!strcmp(argv[1], "before-fork")) confine();
    pid_t child = strcmp(argv[1], "in-raw-child") ? fork() : RAW_FORK();
    if (!child && strstr(argv[1], "child")) confine();
    if (!child) write(1, "hello\n", 6), _exit(0);
    CHECK(reap(child) == 0);
}
