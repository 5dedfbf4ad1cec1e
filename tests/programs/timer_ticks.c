/* timer_ticks COUNT: sleeps through that many signals of a 1 kHz timer, and prints its own CPU time in seconds. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t ticks;

static void count(int signal) { ticks++; }

int main(int argc, char **argv) {
    signal(SIGALRM, count);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    while (ticks < atoi(argv[1])) pause();
    printf("%f\n", (double)clock() / CLOCKS_PER_SEC);
}
