/* An OpenGL library that hands its calls to the next one, as translation layers do. */
#include <dlfcn.h>

#define FORWARD(name)                                                         \
    long name(long a, long b, long c, long d) {                               \
        return ((long (*)(long, long, long, long))dlsym(RTLD_NEXT, #name))(a, b, c, d); \
    }

FORWARD(eglMakeCurrent)
FORWARD(eglSwapBuffers)
FORWARD(glClear)
FORWARD(glPushDebugGroup)
FORWARD(glPopDebugGroup)
