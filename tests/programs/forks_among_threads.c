/* Forks 300 children of 10 ranges each, while 3 threads emit 20,000 each in bursts that the forks set off. */
#include <semaphore.h>

#include "signed.h"

static sem_t bursts[3];

static void *work(void *burst) {
    for (int i = 0; i < 200; i++) sem_wait(burst), emit_signed("thread", 100);
    return NULL;
}

int main(void) {
    pthread_t threads[3];
    emit_signed("main", 1);
    for (int i = 0; i < 3; i++) sem_init(bursts + i, 0, 0), pthread_create(threads + i, NULL, work, bursts + i);
    for (int child = 0; child < 300; child++) {
        for (int i = 0; i < 3; i++) sem_post(bursts + i);
        if (fork() == 0) emit_signed("child", 10), _exit(0);
    }
    for (int child = 0, status; child < 300; child++) CHECK(wait(&status) > 0 && status == 0);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
}
