/* Forks 200 times, and prints how often the child ran before its parent had gone on. */
#include <sys/mman.h>

#include "emit.h"

int main(void) {
    volatile int *has_gone_on = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int child_was_first = 0;
    for (int i = 0; i < 200; i++) {
        *has_gone_on = 0;
        /* Having just used the CPU, it is not the scheduler's favourite. */
        for (volatile int spins = 0; spins < 1000000; spins++) {}
        pid_t child = fork();
        if (!child) _exit(!*has_gone_on);
        *has_gone_on = 1;
        child_was_first += reap(child) != 0;
    }
    printf("%d\n", child_was_first);
}
