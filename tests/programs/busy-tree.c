/* Four workers fork, exec, start threads and fill their rings as fast as they can, until stdin closes.
 * It prints "busy" once they are under way, and "done" if nothing failed. */
#include <poll.h>
#include <pthread.h>

#include "emit.h"

static void *work(void *unused) {
    emit("work", 5000);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc > 1) return work(NULL) != NULL;
    for (int worker = 0; worker < 4; worker++) {
        if (fork()) continue;
        for (int round = 0; round < 3 || !poll(&(struct pollfd){0, POLLIN}, 1, 0); round++) {
            if (worker == 0 && round == 2) dprintf(1, "busy\n");
            pthread_t thread;
            CHECK(!pthread_create(&thread, NULL, work, NULL) && !pthread_join(thread, NULL));
            pid_t child = worker % 2 ? fork() : vfork();
            if (!child) CHECK(execl(argv[0], argv[0], "child", NULL) == 0);
            CHECK(reap(child) == 0);
        }
        return 0;
    }
    for (int status; wait(&status) > 0;) CHECK(status == 0);
    dprintf(1, "done\n");
    return 0;
}
