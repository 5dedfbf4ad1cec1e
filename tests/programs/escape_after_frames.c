/* A preload that presses Escape in glxgears after 50 frames. That program looks for events once in each frame. */
#include <X11/Xlib.h>
#include <X11/keysym.h>

int XPending(Display *display) {
    static int frames;
    return frames++ >= 50;
}

int XNextEvent(Display *display, XEvent *event) {
    event->xkey = (XKeyEvent){.type = KeyPress, .display = display, .keycode = XKeysymToKeycode(display, XK_Escape)};
    return 0;
}
