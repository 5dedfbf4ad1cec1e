/* misuses_ranges HOW: leaves a range open, pops one too many, or gives one a name that is too long. */
#include <string.h>

#include "emit.h"

int main(int argc, char **argv) {
    static char name[200000];
    if (!strcmp(argv[1], "open")) nvtxRangePushA("open");
    if (!strcmp(argv[1], "pop")) nvtxRangePop();
    if (!strcmp(argv[1], "long")) emit(memset(name, 'x', sizeof name - 1), 1);
}
