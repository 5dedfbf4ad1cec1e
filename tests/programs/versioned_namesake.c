/* With -DLIBRARY and a version of its own, a library has a `send`. With -DUSER another library calls that, and with
 * -DLIBC_USER one calls libc's. The program loads those that it is given, and prints what each gets. */
#if defined LIBRARY
double send(double value) { return value + 1; }
#elif defined USER
double send(double);
double use(void) { return send(6); }
#elif defined LIBC_USER
#include <sys/socket.h>
double use(void) { return send(-1, "", 0, 0); }
#else
#include <dlfcn.h>
#include <stdio.h>
int main(int argc, char **argv) {
    while (*++argv) printf("%g ", ((double (*)(void))dlsym(dlopen(*argv, RTLD_NOW), "use"))());
}
#endif
