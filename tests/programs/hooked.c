// With -DLIBRARY, functions that are hard to stand in front of. Without, a program that calls them and prints the results.
#include <dlfcn.h>
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef __x86_64__
#define WIDE __attribute__((target("avx")))
#else
#define WIDE
#endif
typedef double Wide __attribute__((vector_size(32)));
typedef struct { long words[300]; } Large;
typedef struct { long integer; double real; } Mixed;

long lib_many(long, long, long, long, long, long, long, long, Large), lib_plain(long), lib_tail(long), lib_chosen(void);
double lib_sum(int count, ...);
WIDE Wide lib_wide(Wide, Wide);
long double lib_long(long double);
Mixed lib_mixed(void);
void lib_call(void (*)(void));

#ifdef LIBRARY
long lib_many(long a, long b, long c, long d, long e, long f, long g, long h, Large i) { return a - b + c * d - e + f * g + h + i.words[299]; }
long lib_plain(long x) { return errno++, x + 1; }
long lib_tail(long x) { return lib_plain(x); }
WIDE Wide lib_wide(Wide a, Wide b) { return a * b; }
long double lib_long(long double x) { return x / 3; }
Mixed lib_mixed(void) { return (Mixed){7, 0.5}; }
void lib_call(void (*function)(void)) { function(), errno = 0; }

double lib_sum(int count, ...) {
    va_list numbers;
    double sum = 0;
    for (va_start(numbers, count); count--;) sum = 2 * sum + va_arg(numbers, double);
    return sum;
}

__attribute__((constructor)) static void start(void) { lib_plain(0); }

#ifdef __GLIBC__
static long seven(void) { return 7; }
static void *choose(void) { return seven; }
long lib_chosen(void) __attribute__((ifunc("choose")));
#endif

#elif defined LOADER
int main(int argc, char **argv) {
    for (int round = 0; round < 2; round++) {
        void *library = dlopen("libhooked.so", argc > 1 ? RTLD_NOW : RTLD_LAZY);
        printf("%ld\n", ((long (*)(long))dlsym(library, "lib_tail"))(round));
        dlclose(library);
    }
}

#else
static jmp_buf out;
static ucontext_t contexts[2];
static long (*volatile pointer)(long) = lib_plain;

static void jump(void) { longjmp(out, 1); }
static void nest_and_jump(void) { lib_call(jump); }
static void fork_and_wait(void) { if (fork()) wait(NULL); }
static void yield(void) { swapcontext(contexts + 1, contexts); }
static void coroutine(void) { lib_call(yield), puts("resumed"); }

WIDE static void wide(void) {
    Wide product = lib_wide((Wide){1, 2, 3, 4}, (Wide){5, 6, 7, 8});
    if (product[0] != 5 || product[3] != 32) abort();
}

int main(int argc, char **argv) {
    static char stack[1 << 16];
    setbuf(stdout, NULL);
#define MODE(name) if (!strcmp(argv[1], name))
    MODE("values") {
        Mixed mixed = lib_mixed();
        printf("%ld ", lib_many(1, 2, 3, 4, 5, 6, 7, 8, (Large){.words[299] = 9}));
        printf("%f %.19Lf %ld %f\n", lib_sum(10, 1., 2., 3., 4., 5., 6., 7., 8., 9., 10.), lib_long(1), mixed.integer, mixed.real);
        errno = 40;
        long results = lib_tail(1) + pointer(2) + lib_chosen();
        printf("%ld %d %d\n", results, errno, pointer == lib_plain);
    }
    // Often enough to take every slow path.
    MODE("wide") for (int i = 0; i < 100000; i++) wide();
    MODE("jump") if (!setjmp(out)) lib_call(nest_and_jump);
    MODE("fork") lib_call(fork_and_wait);
    MODE("coroutine") {
        getcontext(contexts + 1);
        contexts[1].uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack}, contexts[1].uc_link = contexts;
        makecontext(contexts + 1, coroutine, 0), swapcontext(contexts, contexts + 1);
        lib_mixed(), swapcontext(contexts, contexts + 1);
    }
    printf("%ld\n", lib_plain(1));
}
#endif
