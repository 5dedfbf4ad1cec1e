/* Checks that its strings lie end to end as the kernel lays them out, writes a title over them all, and reads that back. */
#include <fcntl.h>
#include <string.h>

#include "emit.h"

int main(int argc, char **argv, char **envp) {
    char *end = argv[0], shown[64] = "";
    for (char **string = argv; *string; end += strlen(*string++) + 1) CHECK(*string == end);
    for (char **string = envp; *string; end += strlen(*string++) + 1) CHECK(*string == end);
    environ = NULL;
    memset(argv[0], 0, end - argv[0]);
    strcpy(argv[0], "idle");
    read(open("/proc/self/cmdline", O_RDONLY), shown, sizeof shown - 1);
    puts(shown);
    emit("titled", 1);
}
