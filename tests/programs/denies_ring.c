/* denies_ring COMMAND...: runs the command where 16 MB, which is the size of a ring, cannot be made writable. */
#include "filter.h"

int main(int argc, char **argv) {
    struct sock_filter filter[] = {LOAD_NUMBER,
                                   BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mprotect, 0, 3),
                                   BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 24),
                                   BPF_JUMP(BPF_JMP | BPF_JEQ, 16 << 20, 0, 1),
                                   OTHERWISE(SECCOMP_RET_ERRNO | EPERM),
                                   OTHERWISE(SECCOMP_RET_ALLOW)};
    install("prctl", filter, sizeof filter);
    CHECK(execvp(argv[1], argv + 1) == 0);
}
