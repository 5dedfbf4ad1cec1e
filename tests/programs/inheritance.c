/* inheritance FILE: emits two ranges, and then describes in the file what a program can see of its own state. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "emit.h"

static void copy_lines(FILE *out, const char *path, const char *prefix) {
    char line[512];
    FILE *in = fopen(path, "r");
    while (fgets(line, sizeof line, in))
        if (!strncmp(line, prefix, strlen(prefix))) fputs(line, out);
    fclose(in);
}

int main(int argc, char **argv) {
    int errno_at_start = errno;
    /* NVTX's own search for a tool, at its first call, may set errno. */
    emit("work", 1);
    errno = EDOM;
    emit("work", 1);
    CHECK(errno == EDOM);
    CHECK(wait(NULL) == -1 && errno == ECHILD);

    FILE *out = fopen(argv[1], "w");
    fprintf(out, "errno %d, first free fd %d\n", errno_at_start, fileno(out));
    for (int fd = 0; fd < 200; fd++)
        if (fcntl(fd, F_GETFD) >= 0) fprintf(out, "fd %d: %x %x\n", fd, fcntl(fd, F_GETFD), fcntl(fd, F_GETFL));
    const char *fields[] = {"Threads", "SigPnd", "ShdPnd", "SigBlk", "SigIgn", "SigCgt", "Umask", "NoNewPrivs", "Seccomp"};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) copy_lines(out, "/proc/self/status", fields[i]);
    copy_lines(out, "/proc/self/limits", "");
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, "NVTX_INJECTION64_PATH=", 22) && strncmp(*entry, "CUDA_INJECTION64_PATH=", 22))
            fprintf(out, "%s\n", *entry);
    return fclose(out);
}
