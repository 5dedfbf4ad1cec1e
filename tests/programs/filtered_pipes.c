/* Uses its standard input and a new pipe under a raw filter that kills for any call but those which it makes itself. */
#include "filter.h"

int main(void) {
    struct sock_filter filter[] = {LOAD_NUMBER, ALLOW(read),  ALLOW(write),      ALLOW(pipe),
                                   ALLOW(pipe2), ALLOW(dup),  ALLOW(exit_group), ALLOW(close),
                                   OTHERWISE(SECCOMP_RET_KILL_PROCESS)};
    int ends[2];
    char byte;
    install("instruction", filter, sizeof filter);
    CHECK(read(0, &byte, 1) == 1 && pipe(ends) == 0);
    CHECK(write(dup(ends[1]), "x", 1) == 1 && read(ends[0], &byte, 1) == 1 && close(ends[0]) == 0);
    _exit(0);
}
