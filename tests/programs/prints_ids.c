/* Prints its effective user and group, its arguments, and the variable WORD. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    printf("%d %d %s %s %s\n", geteuid(), getegid(), argv[0], argv[1], getenv("WORD"));
}
