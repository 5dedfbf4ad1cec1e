/* Waits in epoll_wait under a rain of ignored signals, once it has printed its pid. Only the end of stdin may wake it. */
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>

#include "emit.h"

int main(void) {
    pid_t parent = getpid();
    if (!fork()) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (int sent = 0; getppid() == parent; sent++) {
            kill(parent, SIGWINCH), usleep(sent % 4 * 20);
            if (sent == 20) dprintf(1, "%d\n", parent);
        }
        return 0;
    }
    struct epoll_event event = {EPOLLIN};
    int epoll = epoll_create1(0);
    epoll_ctl(epoll, EPOLL_CTL_ADD, 0, &event);
    CHECK(epoll_wait(epoll, &event, 1, 80000) == 1);
}
