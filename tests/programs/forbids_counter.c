/* forbids_counter WAY: forbids reading the CPU's counter, by prctl or by a raw instruction. Then it, a new thread and a
 * child each make a blocking call and emit a range. */
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "cpu.h"
#include "emit.h"

static void *work(void *unused) { return write(1, "hello\n", 6), emit("after", 1), NULL; }

int main(int argc, char **argv) {
    long result;
    pthread_t thread;
    emit("before", 1);
    if (!strcmp(argv[1], "prctl")) result = prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
    else result = raw_syscall(SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV, 0);
    CHECK(result == 0);
    work(NULL), pthread_create(&thread, NULL, work, NULL), pthread_join(thread, NULL);
    pid_t child = fork();
    if (!child) work(NULL), _exit(0);
    CHECK(reap(child) == 0);
}
