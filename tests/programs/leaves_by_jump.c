/* leaves_by_jump WAY: a handler that has interrupted a call jumps out of it, or only within itself, and the program ends. */
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "cpu.h"

static sigjmp_buf out;
static const char *way;

static void on_alarm(int signal, siginfo_t *info, void *context) {
    jmp_buf within;
    /* Only an interrupted call leaves EINTR as the result. */
    if (RESULT_IN(context) != -4) return;
    if (strcmp(way, "within")) siglongjmp(out, 1);
    if (!setjmp(within)) longjmp(within, 1);
    _exit(0);
}

int main(int argc, char **argv) {
    char above_the_call[1 << 16];
    way = argv[1];
    if (strcmp(way, "out")) sigaltstack(&(stack_t){.ss_sp = above_the_call, .ss_size = sizeof above_the_call}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = on_alarm, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
    if (sigsetjmp(out, 1)) _exit(0);
    ualarm(5000, 5000);
    return pause();
}
