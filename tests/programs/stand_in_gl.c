/* Enough of EGL and OpenGL 3.3 for gl_clock.c, on a GPU whose clock the environment describes:
 *   BITS    the counter's width
 *   JUMP    seconds by which query results disagree with the clock
 *   STUCK   if set, no result is ever ready
 * The clock is 85 s ahead and 5% fast, and a narrow one wraps just after the tenth query. The GPU does everything at
 * once, but a result is ready only two swaps later. Any call that would be an error, or would wait, aborts. */
#include <dlfcn.h>
#include <stdint.h>
#include <time.h>

#include "emit.h"

static struct { uint64_t time; int ready_at; } queries[4096];
static int names, swaps;

static long setting(const char *name) { return getenv(name) ? atol(getenv(name)) : 0; }

static uint64_t unwrapped(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    uint64_t ns = time.tv_sec * 1000000000ull + time.tv_nsec;
    return ns + ns / 20 + 85000000000ull;
}

static uint64_t wrapped(uint64_t time) { return time & ~0ull >> (64 - setting("BITS")); }

int eglMakeCurrent(void *display, void *draw, void *read, void *context) { return 1; }
int eglSwapBuffers(void *display, void *surface) { return ++swaps; }
void *eglGetProcAddress(const char *name) { return dlsym(RTLD_DEFAULT, name); }

const char *glGetString(unsigned name) { return CHECK(name == 0x1F02), "3.3 stand-in"; }
const char *glGetStringi(unsigned name, unsigned index) { return CHECK(name == 0x1F03 && !index), "GL_KHR_debug"; }
void glPushDebugGroup(unsigned source, unsigned id, int length, const char *name) {}
void glPopDebugGroup(void) {}
void glFinish(void) { swaps += 2; }
void glDeleteQueries(int count, const unsigned *ids) {}
void glGetQueryiv(unsigned target, unsigned name, int *bits) { *bits = setting("BITS"); }

void glGetIntegerv(unsigned name, int *value) {
    CHECK(name == 0x821D || name == 0x826C || name == 0x9143);
    *value = name == 0x821D ? 1 : 64;
}

void glGenQueries(int count, unsigned *ids) {
    while (count--) CHECK((*ids++ = ++names) < 4096);
}

void glGetInteger64v(unsigned name, uint64_t *value) { *value = wrapped(unwrapped()); }

void glQueryCounter(unsigned id, unsigned target) {
    static int made;
    CHECK(setting("BITS") && id && id <= names);
    queries[id].time = wrapped(unwrapped() + setting("JUMP") * 1000000000);
    queries[id].ready_at = getenv("STUCK") ? INT32_MAX : swaps + 2;
    if (++made == 10 && setting("BITS") < 64)
        for (uint64_t lap = unwrapped() >> setting("BITS"); unwrapped() >> setting("BITS") == lap;) usleep(1000);
}

void glGetQueryObjectuiv(unsigned id, unsigned name, unsigned *is_ready) { *is_ready = swaps >= queries[id].ready_at; }

void glGetQueryObjectui64v(unsigned id, unsigned name, uint64_t *time) {
    CHECK(swaps >= queries[id].ready_at);
    *time = queries[id].time;
}
