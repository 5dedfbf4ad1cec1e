/* Looks for OpenGL as loaders do, in a process that has not loaded it. */
#include <dlfcn.h>

#include "emit.h"

extern void glClear(unsigned) __attribute__((weak));

int main(void) {
    const char *names[] = {"glClear", "glXSwapBuffers", "glXGetProcAddressARB", "eglGetProcAddress", "eglSwapBuffers"};
    for (int at = 0; at < 5; at++) CHECK(!dlsym(RTLD_DEFAULT, names[at]) && !dlsym(RTLD_NEXT, names[at]));
    CHECK(!glClear && !dlopen("libGL.so.1", RTLD_LAZY | RTLD_NOLOAD));
    puts("none");
}
