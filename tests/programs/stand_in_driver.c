// A libcuda.so.1 that does what the real one does for a profiler, and nothing else.
#include <dlfcn.h>
#include <stdlib.h>

#ifndef INIT_RESULT
#define INIT_RESULT 0
#endif

static int has_started;

int cuCtxGetCurrent(void **context) { return has_started ? 0 : 3; }

int cuInit(unsigned flags) {
    has_started = 1;
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *library = path ? dlopen(path, RTLD_LAZY) : NULL;
    if (library) ((int (*)(void))dlsym(library, "InitializeInjection"))();
    return INIT_RESULT;
}

int cuDriverGetVersion(int *version) { return *version = 12040, 0; }

int cuDeviceGetCount(int *count) {
    void *cupti = dlopen("libcupti.so.13", RTLD_LAZY | RTLD_NOLOAD);
    if (cupti) ((void (*)(void))dlsym(cupti, "stand_in_call"))();
    return *count = 2, 0;
}
