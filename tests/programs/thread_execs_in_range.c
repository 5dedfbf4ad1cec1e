/* A second thread execs while both threads have a range open. The new program emits 3 "after". */
#include "signed.h"

static void *replace(void *self) {
    push_signed("second");
    CHECK(execl(self, self, "again", NULL) == 0);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc > 1) return emit_signed("after", 3), 0;
    push_signed("first");
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, replace, argv[0]) == 0);
    pause();
}
