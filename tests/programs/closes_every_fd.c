/* Emits 2 ranges and has a child emit 3, with no descriptor open from before the first. */
#include "signed.h"

int main(void) {
    closefrom(0);
    emit_signed("parent", 2);
    pid_t child = fork();
    if (child == 0) emit_signed("child", 3), _exit(0);
    for (int fd = 0; fd < 64; fd++) CHECK(close(fd) == -1);
    CHECK(reap(child) == 0);
}
