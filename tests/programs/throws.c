// C++. With -DLIBRARY, a function that calls back. Without, a program that throws through it and cancels a thread in it.
#include <pthread.h>
#include <stdexcept>
#include <stdio.h>
#include <unistd.h>

struct Noisy { ~Noisy() { puts("destroyed"); } };
namespace demo { void call(void (*)()); }

#ifdef LIBRARY
void demo::call(void (*function)()) { Noisy noisy; function(); }
#else
static void *wait_for_ever(void *) {
    Noisy noisy;
    demo::call([] { pause(); });
    return NULL;
}

int main() {
    for (int i = 0; i < 3; i++) {
        try {
            demo::call([] { demo::call([] { throw std::runtime_error("caught"); }); });
        } catch (const std::exception &error) {
            printf("%s %d\n", error.what(), i);
        }
    }
    pthread_t thread;
    pthread_create(&thread, NULL, wait_for_ever, NULL), pthread_cancel(thread), pthread_join(thread, NULL);
    demo::call([] {});
}
#endif
