/* denies_perf [--kill] COMMAND...: becomes the command, under a filter like Docker's, or with --kill like systemd's. */
#include "filter.h"

int main(int argc, char **argv) {
    int kills = !strcmp(argv[1], "--kill");
    unsigned verdict = kills ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM;
    struct sock_filter filter[] = {LOAD_NUMBER, ON(perf_event_open, verdict), OTHERWISE(SECCOMP_RET_ALLOW)};
    install("prctl", filter, sizeof filter);
    CHECK(execvp(argv[1 + kills], argv + 1 + kills) == 0);
}
