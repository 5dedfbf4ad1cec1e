/* filtered WAY VERDICT BEFORE AFTER CHILD: emits ranges before and after it installs a filter, and in a forked child.
 * The filter allows only what this program itself needs. VERDICT, for the rest, is kill or errno.
 * With no ranges before it, NVTX has yet to start, so the filter forbids only what that and the program do not need. */
#include "filter.h"

int main(int argc, char **argv) {
    int verdict = strcmp(argv[2], "kill") ? SECCOMP_RET_ERRNO | EPERM : SECCOMP_RET_KILL_PROCESS;
    struct sock_filter filter[] = {LOAD_NUMBER,  ALLOW(exit_group),      ALLOW(write),      ALLOW(clone),
                                   ALLOW(wait4), ALLOW(set_robust_list), ALLOW(rt_sigprocmask),
                                   OTHERWISE(verdict)};
    struct sock_filter lenient[] = {LOAD_NUMBER,          ON(mremap, verdict),          ON(madvise, verdict),
                                    ON(clock_nanosleep, verdict), OTHERWISE(SECCOMP_RET_ALLOW)};
    emit("before", atol(argv[3]));
    atol(argv[3]) ? install(argv[1], filter, sizeof filter) : install(argv[1], lenient, sizeof lenient);
    emit("after", atol(argv[4]));
    pid_t child = fork();
    if (child == 0) emit("child", atol(argv[5])), _exit(0);
    CHECK(reap(child) == 0);
}
