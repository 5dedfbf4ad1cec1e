/* dies_in_range SIGNAL: emits 1,000 ranges, and dies with a pushed and a started one open. */
#include <sys/resource.h>

#include "signed.h"

int main(int argc, char **argv) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    emit_signed("done", 1000);
    push_signed("pushed");
    nvtxRangeStartA("started");
    raise(atoi(argv[1]));
}
