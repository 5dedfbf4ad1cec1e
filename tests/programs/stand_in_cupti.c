// A libcupti with the habits of the real one that forkline relies on: its first call starts a thread, a flush keeps a
// buffer that has unfinished work, and a forced flush gives that work no time. The stand_in_ functions play the GPU.
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifndef START_RESULT
#define START_RESULT 0
#endif
#ifndef ENABLE_RESULT
#define ENABLE_RESULT 0
#endif
#ifndef VERSION
#define VERSION 130001
#endif

enum { DRIVER = 4, RUNTIME = 5, DEVICE = 8, CONTEXT = 9, KERNEL = 10, SYNC = 38, MEMORY = 49, NO_MORE = 12, INVALID_KIND = 21 };
enum { RECORD_BYTES = 256, MAX_BUFFERS = 1024, LAUNCH = 211, UNFINISHED = 1u << 31 };
typedef union { uint8_t bytes[RECORD_BYTES]; uint32_t u32[64]; uint64_t u64[32]; const char *text[32]; } Record;
typedef struct { uint8_t *bytes; size_t size, used; int is_retired, is_unfinished; } Buffer;

static uint64_t realtime(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void (*lend)(uint8_t **, size_t *, size_t *), (*take_back)(void *, uint32_t, uint8_t *, size_t, size_t);
static uint64_t (*now)(void) = realtime, enabled;
static uint32_t thread_id_type, correlation, has_thread, count, dropped;
static Buffer buffers[MAX_BUFFERS];
static const char *function_names[2][2048] = {[0][4] = "cuDeviceGetCount", [1][LAUNCH] = "cudaLaunchKernel_v7000"};

static void *idle(void *unused) {
    while (pause()) {}
    return NULL;
}

static int wake(void) {
    pthread_t thread;
    if (!START_RESULT && !has_thread++) pthread_create(&thread, NULL, idle, NULL);
    return START_RESULT;
}

static void add(Record record) {
    pthread_mutex_lock(&lock);
    if (enabled >> (record.u32[0] & 63) & 1) {
        Buffer *last = buffers + count - 1;
        if (!count || last->is_retired || last->used + RECORD_BYTES > last->size) {
            *(last = buffers + count++) = (Buffer){0};
            lend(&last->bytes, &last->size, &(size_t){0});
        }
        memcpy(last->bytes + last->used, &record, RECORD_BYTES);
        last->used += RECORD_BYTES, last->is_unfinished |= record.u32[0] >= UNFINISHED;
    }
    pthread_mutex_unlock(&lock);
}

int cuptiActivityFlushAll(uint32_t is_forced) {
    pthread_mutex_lock(&lock);
    uint32_t kept = 0;
    for (Buffer *it = buffers; it < buffers + count; it++) {
        for (size_t at = 0; is_forced && at < it->used; at += RECORD_BYTES) ((Record *)(it->bytes + at))->u32[0] &= ~UNFINISHED;
        it->is_retired = 1;
        if (it->is_unfinished && !is_forced) buffers[kept++] = *it;
        else take_back(NULL, 0, it->bytes, it->size, it->used);
    }
    count = kept;
    return pthread_mutex_unlock(&lock);
}

int cuptiActivityGetNextRecord(uint8_t *buffer, size_t size, Record **record) {
    Record *next = *record ? *record + 1 : (Record *)buffer;
    if (next->bytes >= buffer + size) return NO_MORE;
    return next->u32[0] == 0 || next->u32[0] >= UNFINISHED ? INVALID_KIND : (*record = next, 0);
}

int cuptiActivityEnable(uint32_t kind) {
    if (wake() || (kind == KERNEL && ENABLE_RESULT)) return wake() + ENABLE_RESULT;
    enabled |= 1ull << kind;
    if (kind == DEVICE && !getenv("REPLAY")) add((Record){.u64 = {DEVICE, [15] = 0xfeed, [17] = (uint64_t)"Stand-in", 1}});
    return 0;
}

int cuptiActivityDisable(uint32_t kind) { return enabled &= ~(1ull << kind), wake(); }
int cuptiActivityRegisterCallbacks(void *request, void *done) { return lend = request, take_back = done, wake(); }
int cuptiActivityRegisterTimestampCallback(void *clock) { return now = clock, wake(); }
int cuptiGetTimestamp(uint64_t *stamp) { return *stamp = now(), wake(); }
int cuptiGetThreadIdType(uint32_t *type) { return *type = thread_id_type, wake(); }
int cuptiSetThreadIdType(uint32_t type) { return thread_id_type = type, wake(); }
int cuptiGetVersion(uint32_t *version) { return *version = VERSION, 0; }
int cuptiGetResultString(int result, const char **name) { return *name = result == 15 ? "NOT_INITIALIZED" : "OTHER", 0; }
int cuptiGetCallbackName(uint32_t api, uint32_t id, const char **name) { return *name = function_names[api - 1][id], 0; }
int cuptiActivityGetNumDroppedRecords(void *context, uint32_t stream, size_t *number) {
    return *number = __atomic_exchange_n(&dropped, 0, __ATOMIC_RELAXED), 0;
}

static void (*subscriber)(void *, uint32_t, uint32_t, uint32_t *);
int cuptiSubscribe(void **handle, void *callback, void *data) { return subscriber ? 39 : (*handle = subscriber = callback, wake()); }
int cuptiSubscribe_v2(void **handle, void *callback, void *data, void *options) { return lend ? 14 : wake(); }
int cuptiFinalize(void) { return lend = NULL, 0; }
int cuptiUnsubscribe(void *handle) { return subscriber = NULL, 0; }
int cuptiEnableCallback(uint32_t enable, void *handle, uint32_t api, uint32_t id) { return 0; }

void stand_in_driver_call(uint32_t id) {
    for (uint32_t site = 0; subscriber && site < 2; site++) subscriber(NULL, 1, id, &site);
}

static uint32_t thread_id(void) { return thread_id_type ? syscall(SYS_gettid) : pthread_self(); }

static void add_call(uint32_t kind, uint32_t function, uint64_t start, uint32_t id) {
    Record call = {.u32 = {kind, function, [7] = thread_id(), id}};
    call.u64[1] = start, call.u64[2] = now();
    add(call);
}

void stand_in_call(void) { add_call(DRIVER, 4, now(), ++correlation); }

void stand_in_allocate(void) {
    static uint64_t address;
    add((Record){.u64 = {MEMORY | 1ull << 32, 3, ++address, 1000, now()}});
}

void stand_in_drop(void) { __atomic_fetch_add(&dropped, 1, __ATOMIC_RELAXED); }

void stand_in_launch(const char *name, int is_finished) {
    uint64_t start;
    cuptiGetTimestamp(&start); // As CUPTI 13.0 does.
    Record kernel = {.u32 = {KERNEL | (is_finished ? 0 : UNFINISHED), [23] = ++correlation}};
    if (is_finished) kernel.u64[2] = now(), kernel.u64[3] = now();
    kernel.text[13] = name;
    add(kernel), add_call(RUNTIME, LAUNCH, start, kernel.u32[23]);
}

// Plays what tests/gpu/consumer.c captured, each record once the clock has reached it. The clock must be in nanoseconds.
void stand_in_replay(const char *path) {
    FILE *file = fopen(path, "r");
    uint64_t shift = 0;
    for (uint32_t size; fread(&size, 4, 1, file);) {
        Record record = {0};
        fread(&record, 1, size, file), fread(&size, 4, 1, file);
        char *name = malloc(size);
        fread(name, 1, size, file);
        uint32_t kind = record.u32[0], is_call = kind == DRIVER || kind == RUNTIME;
        if (is_call) function_names[kind - DRIVER][record.u32[1]] = name, record.u32[7] = thread_id();
        if (kind == KERNEL || kind == DEVICE) record.text[kind == KERNEL ? 13 : 17] = name;
        if (kind != DEVICE && kind != CONTEXT) {
            uint64_t *times = record.u64 + (is_call || kind == SYNC ? 1 : 2);
            if (!shift) shift = now() - times[0];
            times[0] += shift, times[1] += shift;
            while (now() < times[1]) usleep(100);
        }
        add(record);
    }
}
