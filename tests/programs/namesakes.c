/* A library whose own functions and data are named like libc's functions, and with no -DLIBRARY a program that uses them. */
extern int pause, accept[2];
extern int flock;
long send(long, long, long, long, long, long, long, long);
double wait(double);
int from_inside(void), printf(const char *, ...);

#ifdef LIBRARY
int pause = 41, accept[2] = {5, 6}, *second = accept + 1;
int flock = 7;
static double (*const table[])(double) = {wait};

long send(long a, long b, long c, long d, long e, long f, long g, long h) { return a + b + c + d + e + f + 10 * g + 100 * h; }
double wait(double seconds) { return seconds * 2; }
int from_inside(void) { return ++pause + *second + ++flock + table[accept[0] > 100](8); }

static int at_load;
__attribute__((constructor)) static void construct(void) { at_load = pause++; }
#else
int getpid(void), getchar(void), fflush(void *);

int main(int argc, char **argv) {
    if (argc > 1) printf("%d\n", getpid()), fflush(0), getchar();
    int inside = from_inside();
    printf("%ld %g %d %d %d\n", send(1, 2, 3, 4, 5, 6, 7, 8), wait(1.5), inside, pause, flock);
    if (argc > 1) fflush(0), getchar();
}
#endif
