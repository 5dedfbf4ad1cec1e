// Takes the steps that its arguments name, against the stand-in driver and CUPTI. A number launches that many kernels.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int nothing() { return 0; }

#ifdef BUILT_IN
const char *result_name = "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED";
#endif
static const char *cupti_path = "libcupti.so.13";

// A program runs the same whether or not anybody has loaded CUPTI.
static int (*cupti(const char *name))() {
    void *library = dlopen(cupti_path, RTLD_LAZY | RTLD_NOLOAD);
    return library ? dlsym(library, name) : nothing;
}

static void *launch(void *count) {
    int (*launch_one)() = cupti("stand_in_launch");
    for (long i = 0; i < (long)count; i++) launch_one("_Z4stepIfEvPT_", 1);
    return NULL;
}

static void lend(uint8_t **buffer, size_t *size, size_t *limit) { *buffer = calloc(1, *size = 1 << 16); }

static void take_back(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    for (uint64_t *record = NULL; !cupti("cuptiActivityGetNextRecord")(buffer, used, &record);)
        printf("kind %d, on the wall clock: %d\n", (int)record[0], labs(time(NULL) - (long)(record[2] / 1000000000)) < 100);
    free(buffer);
}

static void start_own_profiler(void) {
    int thread_id_type = -1;
    cupti("cuptiActivityRegisterCallbacks")(lend, take_back), cupti("cuptiActivityEnable")(10);
    cupti("cuptiGetThreadIdType")(&thread_id_type);
    printf("thread id type %d\n", thread_id_type);
}

static void on_signal(int number) { puts("caught"); }

int main(int argc, char **argv) {
    char *true_argv[] = {"true", NULL};
    pthread_t thread;
    pid_t child;
    setbuf(stdout, NULL);
#define STEP(name) else if (!strcmp(*step, name))
    for (char **step = argv + 1; *step; step++) {
        if (atol(*step)) launch((void *)atol(*step));
        STEP("init") {
            int (*init)(int) = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuInit");
            errno = 0;
            if (init(0) || errno || dlerror()) abort();
        }
        STEP("load") dlopen(*++step, RTLD_LAZY);
        STEP("use") dlopen(cupti_path = *++step, RTLD_LAZY);
        STEP("allocate") cupti("stand_in_allocate")();
        STEP("subscribe-v2") printf("%d\n", cupti("cuptiSubscribe_v2")(&thread, nothing, NULL, NULL));
        STEP("clearenv") clearenv();
        STEP("unfinished") cupti("stand_in_launch")("never_ends", 0);
        STEP("drop") cupti("stand_in_drop")();
        STEP("replay") cupti("stand_in_replay")(getenv("REPLAY"));
        STEP("many-names") for (int i = 0; i < 40000; i++) {
            char *name;
            asprintf(&name, "kernel %d", i % 20000), cupti("stand_in_launch")(name, 1);
        }
        STEP("thread") pthread_create(&thread, NULL, launch, (void *)1), pthread_join(thread, NULL);
        STEP("profiler") start_own_profiler();
        STEP("start") cupti("stand_in_driver_call")(308);
        STEP("stop") cupti("stand_in_driver_call")(309);
        STEP("subscribe") printf("%d\n", cupti("cuptiSubscribe")(&thread, nothing, NULL));
        STEP("serve") for (long count = 0; printf("%d\n", getpid()), scanf("%ld", &count) == 1;) launch((void *)count);
        STEP("timestamp") {
            uint64_t stamp;
            cupti("cuptiGetTimestamp")(&stamp);
            printf("on the wall clock: %d\n", labs(time(NULL) - (long)(stamp / 1000000000)) < 100);
        }
        STEP("report") cupti("cuptiActivityFlushAll")(1);
        STEP("fork") { if (fork()) return wait(NULL) < 0; }
        STEP("spawn") posix_spawnp(&child, "true", NULL, NULL, true_argv, environ), wait(NULL);
        STEP("failed-exec") printf("%d %s\n", execl("/dev/null", "null", NULL), "is what exec returned"), perror("exec");
        STEP("exec") execvp(step[1], step + 1);
        STEP("fexecve") fexecve(open("/bin/true", O_RDONLY), true_argv, environ);
        STEP("_exit") _exit(3);
        STEP("quick_exit") quick_exit(4);
        STEP("catch") signal(SIGTERM, on_signal);
        STEP("term") raise(SIGTERM);
        STEP("abort") abort();
        STEP("crash") *(volatile int *)8 = 0;
        STEP("wait") printf("%d\n", getpid()), getchar();
        else abort();
    }
}
