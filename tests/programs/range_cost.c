/* range_cost floor|nvtx COUNT: prints the nanoseconds that one range takes. */
#include "clock.h"
#include "emit.h"
#include <stdint.h>
#include <string.h>

#define SLOTS (1 << 16)
typedef uint64_t Slot __attribute__((vector_size(16)));
static volatile Slot slots[SLOTS];

static inline uint64_t ticks(void) {
#ifdef __aarch64__
    uint64_t count;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count;
#else
    return __builtin_ia32_rdtsc();
#endif
}

/* The least that any tracer does for a range: two reads of the counter and two 16-byte stores. */
static void floor_loop(long ranges) {
    for (long event = 0; event < 2 * ranges; event++) slots[event % SLOTS] = (Slot){event, ticks()};
}

int main(int argc, char **argv) {
    long ranges = atol(argv[2]);
    double start = now_ns();
    if (strcmp(argv[1], "floor") == 0) floor_loop(ranges);
    else emit("step", ranges);
    printf("%.2f\n", (now_ns() - start) / ranges);
    return 0;
}
