// own_profiler [LIBRARY [v2]]: launches 10 kernels, then profiles 50 more itself and prints how many it saw.
// It loads the CUPTI that is named, or with -DSTATIC uses the one that it is linked to.
#include <cupti.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef STATIC
#define CALL(name, ...) cupti##name(__VA_ARGS__)
#else
#define CALL(name, ...) ((decltype(&cupti##name))dlsym(cupti, "cupti" #name))(__VA_ARGS__)
#endif
// The headers of CUDA 13.0 lack most of these.
#define CALL_V2(name, ...) ((int (*)(...))dlsym(cupti, "cupti" #name "_v2"))(__VA_ARGS__)
#define CHECK(call) \
    if (int status = call) return printf("%s: %d\n", #call, status), 1

static void *cupti;
static CUpti_SubscriberHandle subscriber;
static int seen;

__global__ void before() {}
__global__ void profiled() {}

static void lend(uint8_t **buffer, size_t *size, size_t *max_records) {
    *buffer = (uint8_t *)malloc(*size = 1 << 20), *max_records = 0;
}

static void take_back(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t used) {
    for (CUpti_Activity *record = NULL; CALL(ActivityGetNextRecord, buffer, used, &record) == CUPTI_SUCCESS;)
        seen += record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
}

static void take_back_v2(uint8_t *buffer, size_t, size_t used) {
    for (CUpti_Activity *record = NULL; CALL_V2(ActivityGetNextRecord, subscriber, buffer, used, &record) == 0;)
        seen += record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
}

static void ignore(void *, CUpti_CallbackDomain, CUpti_CallbackId, const void *) {}

int main(int argc, char **argv) {
    for (int i = 0; i < 10; i++) before<<<1, 1>>>();
    CHECK(cudaDeviceSynchronize());
    if (argc > 1 && !(cupti = dlopen(argv[1], RTLD_NOW))) return puts(dlerror()), 1;
    if (argc > 2) {
        CHECK(CALL_V2(Subscribe, &subscriber, ignore, NULL, NULL));
        CHECK(CALL_V2(ActivityRegisterCallbacks, subscriber, lend, take_back_v2));
        CHECK(CALL_V2(ActivityEnable, subscriber, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, NULL));
    } else {
        CHECK(CALL(Subscribe, &subscriber, ignore, NULL));
        CHECK(CALL(ActivityRegisterCallbacks, lend, take_back));
        CHECK(CALL(ActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
    }
    for (int i = 0; i < 50; i++) profiled<<<1, 1>>>();
    CHECK(cudaDeviceSynchronize());
    CHECK(CALL(ActivityFlushAll, 1));
    printf("%d\n", seen);
}
