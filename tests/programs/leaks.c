/* leaks COUNT: emits 3 ranges, and leaks that many blocks. */
#include "emit.h"

void *volatile block;

int main(int argc, char **argv) {
    emit("work", 3);
    for (int leaked = 0; leaked < atoi(argv[1]); leaked++) block = malloc(100);
    block = 0;
}
