/* Built with -DLIBRARY and large pages it is a library with a gap. The program unmaps that, as the kernel leaves a
 * loader's, and fills every other hole, so that the next library lands there. */
#ifdef LIBRARY
char in_data = 1;
void in_code(void) {}
#else
#include <dlfcn.h>
#include <sys/mman.h>

#include "emit.h"

#define MEGABYTE (1 << 20)

int main(void) {
    char *start = (char *)(((size_t)dlsym(RTLD_DEFAULT, "in_code") | 0xffff) + 1 + MEGABYTE), *end = start + 32 * MEGABYTE;
    CHECK((char *)dlsym(RTLD_DEFAULT, "in_data") > end);
    while ((char *)mmap(NULL, MEGABYTE / 4, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) > start) {}
    CHECK(!munmap(start, end - start));
    dprintf(1, "%d\n", getpid());
    read(0, &(char){0}, 1);
    emit("after", 1);
    char *hook = dlsym(RTLD_DEFAULT, "InitializeInjection");
    dprintf(1, "the payload is %s\n", start <= hook && hook < end ? "in the gap" : "elsewhere");
    read(0, &(char){0}, 1);
}
#endif
