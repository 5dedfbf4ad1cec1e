/* scribble BYTE|random: a child overwrites all of its writable shared mappings, before and after it has a ring, and
 * emits on. Its parent emits 1,000 "parent" ranges around that. */
#include <string.h>

#include "emit.h"

static void scribble(const char *with) {
    char line[512], access[5];
    long *start, *end, is_random = !strcmp(with, "random"), filler = atoi(with) * 0x0101010101010101ul;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) {
        CHECK(sscanf(line, "%p-%p %4s", &start, &end, access) == 3);
        if (access[1] != 'w' || access[3] != 's') continue;
        while (end-- > start) *(volatile long *)end = is_random ? random() << 33 ^ random() : filler;
    }
    fclose(maps);
}

int main(int argc, char **argv) {
    emit("parent", 500);
    pid_t child = fork();
    if (!child) {
        scribble(argv[1]);
        emit("child", 500);
        scribble(argv[1]);
        emit("child", 500);
        return 0;
    }
    CHECK(reap(child) == 0);
    emit("parent", 500);
    return 0;
}
