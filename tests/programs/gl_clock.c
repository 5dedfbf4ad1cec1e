/* For stand_in_gl.c: as many frames as its argument says, with a group in each and NVTX ranges around and inside that. */
#define GL_GLEXT_PROTOTYPES
#include <EGL/egl.h>
#include <GL/gl.h>

#include "emit.h"

int main(int argc, char **argv) {
    eglMakeCurrent(argv, NULL, NULL, argv);
    for (int frame = atoi(argv[1]); frame--;) {
        nvtxRangePushA("around");
        glPushDebugGroup(GL_DEBUG_SOURCE_APPLICATION, 0, -1, "scene");
        nvtxRangePushA("inside");
        usleep(500); /* Time for the clock to drift in. */
        nvtxRangePop();
        glPopDebugGroup();
        nvtxRangePop();
        eglSwapBuffers(argv, NULL);
        if (getenv("LET_GO")) eglMakeCurrent(argv, NULL, NULL, NULL), eglMakeCurrent(argv, NULL, NULL, argv);
    }
    glFinish();
}
