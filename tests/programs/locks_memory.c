/* locks_memory MEGABYTES WAY BEFORE: maps that much, emits that many ranges, locks all of its memory by mlockall or by
 * syscall, and prints how that went. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "emit.h"

static char *map(size_t bytes) { return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

static int is_resident(char *page) {
    unsigned char state = 0;
    return mincore(page, 1, &state) == 0 && state & 1;
}

int main(int argc, char **argv) {
    char *earlier = map(atol(argv[1]) << 20);
    int flags = MCL_CURRENT | MCL_FUTURE;
    emit("before", atol(argv[3]));
    errno = 0;
    int result = !strcmp(argv[2], "syscall") ? syscall(SYS_mlockall, flags) : mlockall(flags), error = errno;
    printf("%d %d %d %d\n", result, error, is_resident(earlier), is_resident(map(1 << 20)));
    fflush(stdout), emit("after", 1);
    pid_t child = fork();
    if (!child) emit("child", 1), _exit(0);
    CHECK(reap(child) == 0);
}
