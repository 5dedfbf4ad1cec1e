/* Three processes with ranges of every style, whose lengths and counts differ. */
#include "emit.h"
#include <pthread.h>

static void spin(int turns) {
    for (volatile int turn = 0; turn < turns; turn++) {}
}

static void *work(void *weight) {
    nvtxDomainHandle_t domain = nvtxDomainCreateA("io");
    nvtxEventAttributes_t read = {NVTX_VERSION, sizeof read, .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = "read"};
    nvtxRangeId_t earlier = nvtxRangeStartA("request");
    for (int step = 0; step < 100 + (long)weight; step++) {
        nvtxRangePushA("step");
        /* It outlasts the range that it began in, which only another domain may do. */
        nvtxDomainRangePushEx(domain, &read);
        emit("inner", 2);
        spin(step * 37 % 1000 * (long)weight);
        nvtxRangePop();
        nvtxRangeId_t later = nvtxRangeStartA("request");
        nvtxRangeEnd(earlier);
        earlier = later;
        nvtxDomainRangePop(domain);
    }
    nvtxRangeEnd(earlier);
    nvtxMarkA("done");
    return NULL;
}

int main(void) {
    for (long weight = 1; weight <= 2; weight++) {
        pid_t child = fork();
        if (child == 0) return work((void *)weight), nvtxRangePushA("unfinished"), 0;
        CHECK(reap(child) == 0);
    }
    pthread_t thread;
    pthread_create(&thread, NULL, work, (void *)3);
    work((void *)4);
    return pthread_join(thread, NULL);
}
