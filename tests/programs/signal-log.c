/* signal-log handler|sigwait: prints each signal's number and value, and emits a range for it. SIGURG ends it. */
#include <signal.h>
#include <string.h>

#include "emit.h"

static void note(int signal, siginfo_t *info, void *context) {
    if (signal == SIGURG) _exit(0);
    emit("signal", 1);
    CHECK(dprintf(1, "%d %d\n", signal, info->si_code == SI_QUEUE ? info->si_value.sival_int : 0) > 0);
}

int main(int argc, char **argv) {
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    sigdelset(&all, SIGCONT);
    sigprocmask(SIG_BLOCK, &all, NULL);
    int waits = !strcmp(argv[1], "sigwait");
    struct sigaction action = {.sa_sigaction = note, .sa_mask = all, .sa_flags = SA_SIGINFO};
    for (int signal = 1; signal <= SIGRTMAX && !waits; signal++)
        if (signal != SIGCONT) sigaction(signal, &action, NULL);
    dprintf(1, "ready\n");
    for (siginfo_t info;;) {
        if (!waits) sigsuspend(&none);
        else if (sigwaitinfo(&all, &info) > 0) note(info.si_signo, &info, NULL);
    }
}
