/* Kills parents that do nothing but fork. Each child that comes to run emits one range, and the total is printed. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "emit.h"

int main(void) {
    long *ran = mmap(0, sizeof *ran, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    emit("root", 1);
    for (int round = 0; round < 40; round++) {
        int ready[2];
        CHECK(pipe(ready) == 0);
        pid_t parent = fork();
        if (parent == 0) {
            write(ready[1], "", 1);
            for (int forks = 0; forks < 20 && fork(); forks++)
                if (forks == 19) pause();
            emit("child", 1);
            __atomic_add_fetch(ran, 1, __ATOMIC_RELAXED);
            _exit(0);
        }
        CHECK(read(ready[0], &(char){0}, 1) == 1);
        usleep(round * 25); /* Moves the kill along the fork. */
        kill(parent, SIGKILL);
        while (wait(0) > 0) {}
        close(ready[0]), close(ready[1]);
    }
    printf("%ld\n", *ran);
}
