// Draws 50 frames through EGL with no display, launches a kernel after each, and prints the name of GL's vendor.
// It declares what it uses of EGL and OpenGL, whose headers a machine for CUDA often lacks.
#include <dlfcn.h>
#include <stdio.h>

enum { PLATFORM_DEVICE = 0x313f, SURFACE_TYPE = 0x3033, PBUFFER_BIT = 1, RENDERABLE_TYPE = 0x3040, OPENGL_BIT = 8 };
enum { WIDTH = 0x3057, HEIGHT = 0x3056, NONE = 0x3038, OPENGL_API = 0x30a2, COLOR_BUFFER_BIT = 0x4000, VENDOR = 0x1f00 };

static void *(*find)(const char *);
#define CALL(name, ...) ((void *(*)(...))find(#name))(__VA_ARGS__)

__global__ void between_frames() {}

int main() {
    void *egl = dlopen("libEGL.so.1", RTLD_NOW), *device, *config;
    if (!egl) return fputs(dlerror(), stderr), 1;
    find = (decltype(find))dlsym(egl, "eglGetProcAddress");
    int count, wanted[] = {SURFACE_TYPE, PBUFFER_BIT, RENDERABLE_TYPE, OPENGL_BIT, NONE};
    int size[] = {WIDTH, 64, HEIGHT, 64, NONE};
    CALL(eglQueryDevicesEXT, 1, &device, &count);
    void *display = CALL(eglGetPlatformDisplayEXT, PLATFORM_DEVICE, device, NULL);
    CALL(eglInitialize, display, NULL, NULL);
    CALL(eglChooseConfig, display, wanted, &config, 1, &count);
    CALL(eglBindAPI, OPENGL_API);
    void *surface = CALL(eglCreatePbufferSurface, display, config, size);
    void *context = CALL(eglCreateContext, display, config, NULL, NULL);
    if (!surface || !context) return fputs("EGL gives no context", stderr), 1;
    CALL(eglMakeCurrent, display, surface, surface, context);
    puts((char *)CALL(glGetString, VENDOR));
    for (int i = 0; i < 50; i++) {
        CALL(glClear, COLOR_BUFFER_BIT);
        CALL(eglSwapBuffers, display, surface);
        CALL(glFinish);
        between_frames<<<1, 1>>>();
    }
    return cudaDeviceSynchronize();
}
