/* Exits with 7 once its daemon has emitted "early". When stdin closes, that emits "late" and says "done". */
#include "signed.h"

int main(void) {
    int ready[2];
    char byte;
    CHECK(pipe(ready) == 0);
    if (fork() != 0) {
        /* The process in between may outlast the daemon's start, and would be left running too. */
        CHECK(wait(NULL) > 0);
        return read(ready[0], &byte, 1), 7;
    }
    CHECK(daemon(1, 1) == 0);
    emit_signed("early", 1);
    write(ready[1], "", 1);
    while (read(0, &byte, 1) > 0) {}
    emit_signed("late", 1);
    puts("done");
}
