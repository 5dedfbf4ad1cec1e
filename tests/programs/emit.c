/* emit NAME COUNT [COMMAND...]: emits ranges, and then becomes the command if there is one. */
#include "emit.h"

int main(int argc, char **argv) {
    emit(argv[1], atol(argv[2]));
    if (argc > 3) CHECK(execvp(argv[3], argv + 3) == 0);
    return 0;
}
