/* Signals that a tracer could mistake for its own arrive as they were sent, and a stopped child stays stopped. */
#include <poll.h>
#include <signal.h>

#include "cpu.h"
#include "emit.h"

static volatile int traps, values[3], count;

static void on_trap(int signal, siginfo_t *info, void *context) {
    if (traps++) PASS_BREAKPOINT(context);
}

static void on_queued(int signal, siginfo_t *info, void *context) { values[count++] = info->si_value.sival_int; }

int main(void) {
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    raise(SIGTRAP);
    __asm__ volatile(BREAKPOINT);
    CHECK(traps == 2);

    sigaction(SIGRTMAX, &(struct sigaction){.sa_sigaction = on_queued, .sa_flags = SA_SIGINFO}, NULL);
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    for (int value = 7; value < 10; value++) sigqueue(getpid(), SIGRTMAX, (union sigval){value});
    sigprocmask(SIG_SETMASK, &before, NULL);
    CHECK(count == 3 && values[0] == 7 && values[1] == 8 && values[2] == 9);

    int status, ran[2];
    pipe(ran);
    pid_t child = fork();
    if (!child) {
        raise(SIGSTOP);
        write(ran[1], "", 1);
        for (;;) pause();
    }
    CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status) && WSTOPSIG(status) == SIGSTOP);
    struct pollfd has_run = {ran[0], POLLIN};
    CHECK(poll(&has_run, 1, 100) == 0);
    kill(child, SIGCONT);
    CHECK(waitpid(child, &status, WCONTINUED) == child && WIFCONTINUED(status));
    CHECK(poll(&has_run, 1, -1) == 1);
    kill(child, SIGRTMIN);
    CHECK(reap(child) == SIGRTMIN);
    return 0;
}
