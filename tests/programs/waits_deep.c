/* Blocks in `inner`, called by `outer`, until its input has a byte or closes. Then it crashes there if given a word. */
#include <unistd.h>

__attribute__((noipa)) int inner(int crashes) {
    char byte;
    read(0, &byte, 1);
    if (crashes) *(volatile int *)8 = 0;
    return 1;
}

__attribute__((noipa)) int outer(int crashes) { return inner(crashes) - 1; }

int main(int argc, char **argv) { return outer(argc > 1) != 0; }
