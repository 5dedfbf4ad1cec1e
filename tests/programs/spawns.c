/* spawns COMMAND...: runs it in a child and waits. It needs no NVTX, so it can be built in any way. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int status;
    if (fork() == 0) execvp(argv[1], argv + 1), _exit(127);
    return wait(&status) < 0 || status != 0;
}
