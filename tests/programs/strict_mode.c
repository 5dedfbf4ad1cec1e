/* strict_mode BEFORE AFTER: emits ranges before and in seccomp's strict mode, where even the CPU's counter is off. */
#include "filter.h"

int main(int argc, char **argv) {
    emit("before", atol(argv[1]));
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    emit("after", atol(argv[2]));
    syscall(SYS_exit, 0);
}
