/* Disturbs a parent that is blocked in a call. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

#include "emit.h"

#define IS(word, text) (!strcmp(word, text))

static inline long now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000L + now.tv_nsec / 1000000;
}

/* `states` are letters as `ps` shows them. */
static inline void await_state(pid_t pid, const char *states) {
    char path[64], stat[512] = "";
    sprintf(path, "/proc/%d/stat", pid);
    do {
        usleep(1000);
        int fd = open(path, O_RDONLY);
        CHECK(read(fd, stat, sizeof stat - 1) > 0);
        close(fd);
    } while (!strchr(states, strrchr(stat, ')')[2]));
}

static inline void send_when_asleep(pid_t pid, int signal) {
    await_state(pid, "S");
    kill(pid, signal);
}

/* A listener on loopback, whose buffers are small. */
static inline int listen_tcp(struct sockaddr_in *address, int backlog) {
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    *address = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &(int){32768}, sizeof(int));
    CHECK(bind(listener, (void *)address, sizeof *address) == 0 && listen(listener, backlog) == 0);
    getsockname(listener, (void *)address, &(socklen_t){sizeof *address});
    return listener;
}

static inline void tcp_pair(int ends[2]) {
    struct sockaddr_in address;
    int listener = listen_tcp(&address, 1);
    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){32768}, sizeof(int));
    CHECK(connect(ends[0], (void *)&address, sizeof address) == 0);
    ends[1] = accept(listener, NULL, NULL);
    close(listener);
}

static inline void set_timeout(int socket, int option, int ms) {
    CHECK(setsockopt(socket, SOL_SOCKET, option, &(struct timeval){ms / 1000, ms % 1000 * 1000}, sizeof(struct timeval)) == 0);
}
