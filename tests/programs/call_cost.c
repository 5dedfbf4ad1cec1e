// With -DLIBRARY, an empty function. Without, a program that calls it N times and prints the nanoseconds for each.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void empty(void);

#ifdef LIBRARY
void empty(void) {}
#else
int main(int argc, char **argv) {
    long calls = atol(argv[1]);
    struct timespec from, to;
    clock_gettime(CLOCK_MONOTONIC, &from);
    for (long i = 0; i < calls; i++) empty();
    clock_gettime(CLOCK_MONOTONIC, &to);
    printf("%f\n", ((to.tv_sec - from.tv_sec) * 1e9 + to.tv_nsec - from.tv_nsec) / calls);
}
#endif
