/* Leaves a child in an epoll_wait that an ignored signal has reached. Only the end of stdin may wake it. */
#include <signal.h>
#include <sys/epoll.h>

#include "emit.h"

int main(void) {
    pid_t child = fork();
    for (int sent = 0; child && sent < 20; sent++) {
        kill(child, SIGWINCH);
        usleep(2000);
    }
    if (child) return 0;
    struct epoll_event event = {EPOLLIN};
    int epoll = epoll_create1(0);
    epoll_ctl(epoll, EPOLL_CTL_ADD, 0, &event);
    CHECK(epoll_wait(epoll, &event, 1, 80000) == 1);
    puts("woken by stdin");
    return 0;
}
