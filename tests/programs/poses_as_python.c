// Exports what an interpreter of version VERSION would, has none, and waits for its input to close.
#include <stdio.h>

const unsigned long Py_Version = VERSION;
const char *Py_GetVersion(void) { return ""; }
// py-spy copies all of this when it searches for the interpreter.
char zeros[BSS_BYTES];

int main(void) {
    while (getchar() != EOF) {}
}
