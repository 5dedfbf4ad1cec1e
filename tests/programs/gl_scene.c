/* Draws through EGL with no display. Each argument is a step, and the end is a return from main.
 * ROUTE is how it reaches GL: 0 by direct link, 1 by eglGetProcAddress, 2 by dlopen and dlsym. */
#define GL_GLEXT_PROTOTYPES
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/gl.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "emit.h"

#if ROUTE == 2
static void *find(const char *name) {
    static void *egl, *gl;
    if (!egl) CHECK((egl = dlopen("libEGL.so.1", RTLD_NOW)) && (gl = dlopen("libOpenGL.so.0", RTLD_LAZY)));
    return dlsym(*name == 'e' ? egl : gl, name);
}
#define CALL(name) ((typeof(name) *)find(#name))
#elif ROUTE == 1
#define CALL(name) ((typeof(name) *)eglGetProcAddress(#name))
#else
#define CALL(name) name
#endif

static EGLDisplay display;
static EGLConfig config;
static __thread EGLSurface surface;
static __thread EGLContext context, other;
static EGLenum api = EGL_OPENGL_API;
static EGLint profile = EGL_CONTEXT_OPENGL_COMPATIBILITY_PROFILE_BIT;
static GLuint query_buffer;

static void make_current(EGLContext it) {
    CHECK(CALL(eglMakeCurrent)(display, it ? surface : NULL, it ? surface : NULL, it));
}

static void create(void) {
    EGLint size[] = {EGL_WIDTH, 64, EGL_HEIGHT, 64, EGL_NONE}, embedded[] = {EGL_CONTEXT_MAJOR_VERSION, 2, EGL_NONE};
    EGLint core[] = {EGL_CONTEXT_MAJOR_VERSION, 3, EGL_CONTEXT_MINOR_VERSION, 2, EGL_CONTEXT_OPENGL_PROFILE_MASK,
                     profile, EGL_NONE};
    EGLint *attributes = api == EGL_OPENGL_ES_API ? embedded : profile & 1 ? core : NULL;
    CHECK(CALL(eglBindAPI)(api));
    if (!surface) CHECK(surface = CALL(eglCreatePbufferSurface)(display, config, size));
    other = context;
    CHECK(context = CALL(eglCreateContext)(display, config, NULL, attributes));
    make_current(context);
}

static void push(const char *name, int length) { CALL(glPushDebugGroup)(GL_DEBUG_SOURCE_APPLICATION, 0, length, name); }

static void draw(void) {
    push("scene", -1);
    CALL(glClearColor)(0.25f, 0.5f, 0.75f, 1);
    push("clear, and no further", 5);
    CALL(glClear)(GL_COLOR_BUFFER_BIT);
    CALL(glPopDebugGroup)();
    errno = 77;
    CALL(glPopDebugGroup)();
    CHECK(errno == 77);
}

static void frames(int count) {
    while (count--) draw(), CHECK(CALL(eglSwapBuffers)(display, surface));
}

static void *with_own_context(void *unused) { return create(), frames(10), NULL; }

static void *with_borrowed_context(void *both) {
    surface = ((void **)both)[0];
    CHECK(CALL(eglBindAPI)(api));
    make_current(((void **)both)[1]);
    CALL(glPopDebugGroup)();
    frames(1);
    return make_current(NULL), NULL;
}

static void misuse_groups(void) {
    CALL(glPopDebugGroup)();
    CALL(glPushDebugGroup)(GL_DEBUG_SOURCE_API, 0, -1, "wrong source");
    push("too long", 1 << 30);
    for (int depth = 0; depth < 70; depth++) push("deep", -1);
    for (int depth = 0; depth < 70; depth++) CALL(glPopDebugGroup)();
}

static void report(void) {
    GLubyte pixel[4] = {0};
    GLint bound = 0;
    printf("errors %x", CALL(eglGetError)());
    for (GLenum error; (error = CALL(glGetError)());) printf(" %x", error);
    CALL(glReadPixels)(0, 0, 1, 1, GL_RGBA, GL_UNSIGNED_BYTE, pixel);
    if (query_buffer) CALL(glGetIntegerv)(GL_QUERY_BUFFER_BINDING, &bound);
    printf(", red %d, buffer %d\n", pixel[0], bound);
}

static void step(const char *name) {
#define IS(word) !strcmp(name, word)
    pthread_t threads[3];
    EGLContext swapped = other;
    if (atoi(name)) frames(atoi(name));
    else if (IS("es")) api = EGL_OPENGL_ES_API;
    else if (IS("core")) profile = EGL_CONTEXT_OPENGL_CORE_PROFILE_BIT;
    else if (IS("create")) create();
    else if (IS("switch")) other = context, make_current(context = swapped);
    else if (IS("release")) make_current(NULL);
    else if (IS("bind")) make_current(context);
    else if (IS("bind-wrongly")) CHECK(!CALL(eglMakeCurrent)(display, surface, NULL, other));
    else if (IS("destroy")) CHECK(CALL(eglDestroyContext)(display, context));
    else if (IS("terminate")) CHECK(CALL(eglTerminate)(display));
    else if (IS("push")) push("open", -1);
    else if (IS("pop")) CALL(glPopDebugGroup)();
    else if (IS("open-window")) nvtxRangePushA("window");
    else if (IS("close-window")) nvtxRangePop();
    else if (IS("wait")) dprintf(1, "%d\n", getpid()), getchar();
    else if (IS("draw")) draw();
    else if (IS("draw-often")) for (int count = 0; count < 2000; count++) draw();
    else if (IS("misuse-groups")) misuse_groups();
    else if (IS("error")) CALL(glEnable)(0);
    else if (IS("report")) report();
    else if (IS("finish")) CALL(glFinish)();
    else if (IS("list")) CALL(glNewList)(1, GL_COMPILE), draw(), CALL(glEndList)(), CALL(glCallList)(1);
    else if (IS("own-query")) CALL(glBeginQuery)(GL_SAMPLES_PASSED, 1), frames(1), CALL(glEndQuery)(GL_SAMPLES_PASSED);
    else if (IS("query-buffer")) CALL(glGenBuffers)(1, &query_buffer), CALL(glBindBuffer)(GL_QUERY_BUFFER, query_buffer);
    else if (IS("kill")) raise(SIGKILL);
    else if (IS("exit-in-handler")) signal(SIGTERM, exit), raise(SIGTERM);
    else if (IS("fork")) fflush(stdout), fork() ? (void)wait(NULL) : exit(0);
    else if (IS("threads")) {
        for (int at = 0; at < 3; at++) pthread_create(threads + at, NULL, with_own_context, NULL);
        for (int at = 0; at < 3; at++) pthread_join(threads[at], NULL);
    } else if (IS("lend")) {
        void *both[] = {surface, context};
        make_current(NULL);
        pthread_create(threads, NULL, with_borrowed_context, both), pthread_join(*threads, NULL);
        make_current(context);
    } else CHECK(!"a known step");
}

int main(int argc, char **argv) {
    EGLint count, wanted[] = {EGL_SURFACE_TYPE, EGL_PBUFFER_BIT, EGL_RENDERABLE_TYPE, EGL_OPENGL_BIT, EGL_RED_SIZE, 8, EGL_NONE};
    display = CALL(eglGetPlatformDisplay)(EGL_PLATFORM_SURFACELESS_MESA, NULL, NULL);
    CHECK(CALL(eglInitialize)(display, NULL, NULL));
    CHECK(CALL(eglChooseConfig)(display, wanted, &config, 1, &count) && count);
    while (*++argv) step(*argv);
}
