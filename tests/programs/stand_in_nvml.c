// A libnvidia-ml.so.1 with two GPUs, which give no clocks.
#include <stdint.h>
#include <stdio.h>

int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = 2, 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t *gpu) { return *gpu = index, 0; }
int nvmlDeviceGetUUID(uintptr_t gpu, char *text, unsigned size) { return snprintf(text, size, "GPU-0000000%d-0", (int)gpu), 0; }
int nvmlDeviceGetName(uintptr_t gpu, char *text, unsigned size) { return snprintf(text, size, "Stand-in"), 0; }
int nvmlDeviceGetMemoryInfo(uintptr_t gpu, uint64_t *bytes) { return bytes[0] = 9000, bytes[1] = 5000, bytes[2] = 4000, 0; }
int nvmlDeviceGetClockInfo(uintptr_t gpu, unsigned type, unsigned *megahertz) { return 3; }

int nvmlDeviceGetUtilizationRates(uintptr_t gpu, unsigned *rates) { return rates[0] = 70 + gpu, rates[1] = 20, 0; }
