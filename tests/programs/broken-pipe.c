/* With SIGPIPE ignored, a long write whose reader leaves comes back short, and the next one fails. */
#include <errno.h>
#include <signal.h>

#include "emit.h"

int main(void) {
    static char block[1 << 20];
    int ends[2];
    pipe(ends);
    signal(SIGPIPE, SIG_IGN);
    if (!fork()) return read(ends[0], block, 1) != 1;
    close(ends[0]);
    long written = write(ends[1], block, sizeof block);
    CHECK(written > 0 && written < sizeof block);
    CHECK(write(ends[1], block, 1) == -1 && errno == EPIPE);
    return 0;
}
