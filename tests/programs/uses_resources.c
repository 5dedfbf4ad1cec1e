/* uses_resources MEGABYTES CPU_MILLISECONDS: uses that much, says so, and stays until its stdin closes. */
#include "emit.h"
#include <time.h>

int main(int argc, char **argv) {
    size_t bytes = atol(argv[1]) * 1000000;
    volatile char *memory = malloc(bytes);
    for (size_t at = 0; at < bytes; at += 4096) memory[at] = 1;
    while (clock() < atol(argv[2]) * (CLOCKS_PER_SEC / 1000)) {}
    puts("used");
    fflush(stdout);
    while (getchar() != EOF) {}
    return 0;
}
