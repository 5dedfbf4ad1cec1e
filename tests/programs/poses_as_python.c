// Exports what an interpreter of version VERSION would, has none, and waits for its input to close.
#include <stdio.h>

const unsigned long Py_Version = VERSION;
const char *Py_GetVersion(void) { return ""; }

int main(void) {
    while (getchar() != EOF) {}
}
