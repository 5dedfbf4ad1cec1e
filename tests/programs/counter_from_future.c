/* A counter sample whose own time is 85 s away. */
#include <nvtx3/nvToolsExtCounters.h>
#include <nvtx3/nvToolsExtSemanticsTime.h>
#include <time.h>

int main(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    nvtxSemanticsTime_t clock = {
        {sizeof clock, NVTX_SEMANTIC_ID_TIME_V1, 1}, NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC};
    nvtxCounterAttr_t attributes = {sizeof attributes, NVTX_PAYLOAD_ENTRY_TYPE_INT64, "early", .semantics = &clock.header};
    int64_t value = 1, time = (now.tv_sec + 85) * 1000000000;
    uint64_t id = nvtxCounterRegister(NULL, &attributes);
    nvtxCounterBatchSubmit(NULL, &(nvtxCounterBatch_t){id, &value, sizeof value, 0, &time, sizeof time});
}
