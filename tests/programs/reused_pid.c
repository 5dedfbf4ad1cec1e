/* As root of a PID namespace: 20 children in turn have pid 500, and emit one range each. */
#include <fcntl.h>

#include "emit.h"

int main(void) {
    for (int round = 0; round < 20; round++) {
        int last_pid = open("/proc/sys/kernel/ns_last_pid", O_WRONLY);
        CHECK(write(last_pid, "499", 3) == 3 && close(last_pid) == 0);
        pid_t child = fork();
        if (child == 0) emit("child", 1), _exit(0);
        CHECK(child == 500 && reap(child) == 0);
    }
}
