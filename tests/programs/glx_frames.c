/* Draws ten frames through GLX, in each of two connections to the display. It never lets go of a context.
 * It reaches GL by direct link, or by the function that its argument names: dlsym or a glXGetProcAddress. */
#define GL_GLEXT_PROTOTYPES
#include <GL/glx.h>
#include <dlfcn.h>

#include "emit.h"

#ifdef LINKED
#define CALL(name) name
#else
static const char *route;

static void *find(const char *name) {
    void *library = dlopen("libGL.so.1", RTLD_LAZY);
    if (!strcmp(route, "dlsym")) return dlsym(library, name);
    return ((void *(*)(const char *))dlsym(library, route))(name);
}
#define CALL(name) ((typeof(name) *)find(#name))
#endif

static void draw(void) {
    Display *display = XOpenDisplay(NULL);
    CHECK(display);
    XVisualInfo *visual = CALL(glXChooseVisual)(display, 0, (int[]){GLX_RGBA, GLX_DOUBLEBUFFER, None});
    Window root = DefaultRootWindow(display);
    XSetWindowAttributes attributes = {.colormap = XCreateColormap(display, root, visual->visual, AllocNone)};
    Window window = XCreateWindow(display, root, 0, 0, 64, 64, 0, visual->depth, InputOutput, visual->visual,
                                  CWColormap | CWBorderPixel, &attributes);
    GLXContext context = CALL(glXCreateContext)(display, visual, NULL, True);
    CHECK(CALL(glXMakeCurrent)(display, window, context));
    for (int frame = 0; frame < 10; frame++) {
        CALL(glPushDebugGroup)(GL_DEBUG_SOURCE_APPLICATION, 0, -1, "scene");
        CALL(glClear)(GL_COLOR_BUFFER_BIT);
        CALL(glPopDebugGroup)();
        CALL(glXSwapBuffers)(display, window);
    }
    CHECK(!CALL(glGetError)());
    CALL(glXDestroyContext)(display, context);
    XCloseDisplay(display);
}

int main(int argc, char **argv) {
#ifndef LINKED
    route = argv[1];
#endif
    draw(), draw();
}
