/* Scalar counters, a group, and two batches whose samples lie 1 ms apart on the monotonic clock. */
#include <nvtx3/nvToolsExtCounters.h>
#include <nvtx3/nvToolsExtSemanticsTime.h>
#include <time.h>

#include "emit.h"

static uint64_t counter(const char *name, uint64_t schema, const nvtxSemanticsHeader_t *semantics) {
    nvtxCounterAttr_t attributes = {sizeof attributes, schema, name, .semantics = semantics};
    uint64_t id = nvtxCounterRegister(NULL, &attributes);
    CHECK(id != NVTX_COUNTER_ID_NONE);
    return id;
}

int main(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    int64_t began = time.tv_sec * 1000000000 + time.tv_nsec, ms = 1000000;

    uint64_t depth = counter("depth", 0, NULL);
    nvtxCounterSampleInt64(NULL, depth, -3);
    nvtxCounterSampleNoValue(NULL, depth, NVTX_COUNTER_SAMPLE_UNCHANGED);
    nvtxCounterSampleNoValue(NULL, depth, NVTX_COUNTER_SAMPLE_ZERO);
    nvtxCounterSampleFloat64(NULL, counter("loss", 0, NULL), 0.25);

    nvtxPayloadSchemaEntry_t members[] = {
        {0, NVTX_PAYLOAD_ENTRY_TYPE_INT, "fan"}, {0, NVTX_PAYLOAD_ENTRY_TYPE_DOUBLE, "heat"}};
    nvtxPayloadSchemaAttr_t schema = {
        NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES,
        .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC, .entries = members, .numEntries = 2};
    struct { int fan; double heat; } sample = {7, 61.5};
    nvtxCounterSample(NULL, counter("gpu", nvtxPayloadSchemaRegister(NULL, &schema), NULL), &sample, sizeof sample);

    nvtxSemanticsTime_t clock = {
        {sizeof clock, NVTX_SEMANTIC_ID_TIME_V1, 1}, NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC};
    int64_t values[] = {1, 2, 3}, times[] = {began, began + ms, began + 2 * ms}, paced[] = {began, ms};
    usleep(3000); /* A sample's time must have passed. */
    uint64_t id = counter("listed", NVTX_PAYLOAD_ENTRY_TYPE_INT64, &clock.header);
    nvtxCounterBatchSubmit(NULL, &(nvtxCounterBatch_t){id, values, sizeof values, 0, times, sizeof times});
    id = counter("paced", NVTX_PAYLOAD_ENTRY_TYPE_INT64, &clock.header);
    uint64_t flags = NVTX_COUNTER_BATCH_FLAG_BEGINTIME_INTERVAL_PAIR;
    nvtxCounterBatchSubmit(NULL, &(nvtxCounterBatch_t){id, values, sizeof values, flags, paced, sizeof paced});
}
