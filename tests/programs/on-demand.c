/* Inside one open range, emits as many ranges as each line of stdin asks for, and prints the total so far.
 * The names vary, so that they take up room in a file. */
#include "emit.h"

int main(void) {
    long total = 0;
    nvtxRangePushA("outer");
    for (long count; scanf("%ld", &count) == 1; dprintf(1, "%ld\n", total)) {
        for (char name[32]; count--; total++) {
            sprintf(name, "step %lx", random());
            emit(name, 1);
        }
    }
    nvtxRangePop();
    return 0;
}
