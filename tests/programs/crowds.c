/* crowds MODE COUNT: makes that many processes, threads, ranges, levels or names.
 * crowds paced PROCESSES RANGES RATE: each emits at that rate, or flat out at 0. It prints the seconds taken. */
#include "clock.h"
#include "emit.h"
#include <pthread.h>
#include <string.h>

static pthread_barrier_t everyone;

static double now(void) { return now_ns() / 1e9; }

/* They are all alive at once, and blocked in a read. */
static void live_processes(long count, long ranges) {
    int ready[2], over[2];
    char byte;
    CHECK(!pipe(ready) && !pipe(over));
    for (long i = 0; i < count; i++) {
        pid_t child = fork();
        CHECK(child >= 0);
        if (child == 0) close(over[1]), emit("child", ranges), write(ready[1], "", 1), _exit(read(over[0], &byte, 1));
        CHECK(read(ready[0], &byte, 1) == 1);
    }
    close(over[1]);
}

static void *meet(void *unused) { return emit("thread", 1), pthread_barrier_wait(&everyone), NULL; }

static void live_threads(long count) {
    pthread_t *threads = calloc(count, sizeof *threads);
    pthread_attr_t small;
    pthread_attr_init(&small), pthread_attr_setstacksize(&small, 1 << 16), pthread_barrier_init(&everyone, NULL, count);
    for (long i = 0; i < count; i++) CHECK(!pthread_create(threads + i, &small, meet, NULL));
    for (long i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

static void paced(long ranges, double rate) {
    const long burst = 250;
    double start = now(), early;
    for (long done = 0; done < ranges; done += burst) {
        if (rate && (early = start + done / rate - now()) > 0) usleep(early * 1e6);
        emit("step", burst);
    }
}

int main(int argc, char **argv) {
    long count = atol(argv[2]);
    double start = now();
    char name[32];
#define MODE(name) else if (!strcmp(argv[1], name))
    if (!strcmp(argv[1], "ranges")) emit("step", count);
    MODE("names") while (count--) sprintf(name, "request %ld", count), emit(name, 1);
    MODE("nested") {
        for (long depth = 0; depth < count; depth++) CHECK(nvtxRangePushA("level") == depth);
        while (count--) CHECK(nvtxRangePop() == count);
        emit("after", 1);
    }
    MODE("threads") live_threads(count);
    MODE("silent") live_processes(count, 0);
    MODE("live") live_processes(count, 1);
    MODE("short") while (count--) fork() ? (void)wait(NULL) : (emit("child", 1), _exit(0));
    MODE("paced") while (count--) fork() ? (void)0 : (paced(atol(argv[3]), atof(argv[4])), _exit(0));
    else abort();
    while (wait(NULL) > 0) {}
    if (argc > 3) printf("%f\n", now() - start);
}
