/* bare_launcher COMMAND...: becomes the command, with an empty environment. */
#include <unistd.h>

int main(int argc, char **argv) { return execve(argv[1], argv + 1, (char *[]){NULL}); }
