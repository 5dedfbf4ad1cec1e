// Loads the libpython that it is given after a line of input, and runs code that waits for another.
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    char newline;
    puts("started");
    fflush(stdout);
    read(0, &newline, 1);
    void *python = dlopen(argv[argc - 1], RTLD_NOW | RTLD_GLOBAL);
    if (!python) return fputs(dlerror(), stderr), 1;
    ((void (*)(void))dlsym(python, "Py_Initialize"))();
    return ((int (*)(const char *))dlsym(python, "PyRun_SimpleString"))("def embedded(): input()\nembedded()");
}
