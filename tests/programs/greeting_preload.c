/* A user's own preload: says so in each program that loads it. */
#include <unistd.h>

__attribute__((constructor)) static void greet(void) { write(1, "preloaded\n", 10); }
