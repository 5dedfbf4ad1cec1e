/* calls_function COUNT: the work that uftrace is given, to match as many ranges. */
#include <stdlib.h>

__attribute__((noinline)) void step(void) { __asm__ volatile(""); }

int main(int argc, char **argv) {
    for (long left = atol(argv[1]); left > 0; left--) step();
    return 0;
}
