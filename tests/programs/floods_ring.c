/* Two threads each emit 20,000 "outer" with an "inner" in it. Both have the round's number as their category. */
#include <errno.h>

#include "signed.h"

static void *flood(void *unused) {
    nvtxEventAttributes_t outer = named("outer"), inner = named("inner");
    errno = EDOM;
    for (int round = 1; round <= 20000; round++) {
        outer.category = inner.category = round;
        CHECK(nvtxRangePushEx(&outer) == 0 && nvtxRangePushEx(&inner) == 1);
        CHECK(nvtxRangePop() == 1 && nvtxRangePop() == 0 && errno == EDOM);
    }
    return NULL;
}

int main(void) {
    pthread_t thread;
    nvtxInitialize(NULL);
    CHECK(pthread_create(&thread, NULL, flood, NULL) == 0);
    flood(NULL);
    CHECK(pthread_join(thread, NULL) == 0);
}
