/* landlocked COMMAND...: becomes the command in a Landlock domain, which closes the /proc entries of those outside. */
#include <sys/prctl.h>

#include "emit.h"

/* Older headers lack these. */
enum { CREATE_RULESET = 444, RESTRICT_SELF = 446, MAKE_BLOCK_DEVICE = 1 << 11 };

int main(int argc, char **argv) {
    int rules = syscall(CREATE_RULESET, &(long){MAKE_BLOCK_DEVICE}, sizeof(long), 0);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && syscall(RESTRICT_SELF, rules, 0) == 0);
    CHECK(execvp(argv[1], argv + 1) == 0);
}
