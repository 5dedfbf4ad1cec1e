/* denies_ptrace COMMAND...: becomes the command, under a filter like that of an old container runtime. */
#include "filter.h"

int main(int argc, char **argv) {
    struct sock_filter filter[] = {LOAD_NUMBER, ON(ptrace, SECCOMP_RET_ERRNO | EPERM), OTHERWISE(SECCOMP_RET_ALLOW)};
    install("prctl", filter, sizeof filter);
    CHECK(execvp(argv[1], argv + 1) == 0);
}
