/* busy_calls CALL ROUNDS: makes a call that never sleeps, and checks its result, while a child sends ignored signals as
 * fast as it can. With 0 rounds there is no child, and it goes on until stdin ends. */
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

#include "disturb.h"
#include "uring.h"

#define BYTES (8 << 20)

static char buffer[BYTES];
static int source, sink, zero, urandom, datagrams[2], through[2];

static void check(const char *call) {
    struct iovec halves[] = {{buffer, BYTES / 2}, {buffer + BYTES / 2, BYTES / 2}};
    buffer[BYTES - 1] = 1;
    if (IS(call, "splice-urandom") && (splice(urandom, NULL, through[1], NULL, 1, 0) < 0 || !read(through[0], buffer, 1))) exit(77);
    if (IS(call, "getrandom")) CHECK(getrandom(buffer, BYTES, 0) == BYTES);
    else if (IS(call, "urandom")) CHECK(read(urandom, buffer, BYTES) == BYTES);
    else if (IS(call, "write-urandom")) CHECK(write(urandom, buffer, BYTES) == BYTES);
    else if (IS(call, "readv-zero")) CHECK(readv(zero, halves, 2) == BYTES && buffer[BYTES - 1] == 0);
    else if (IS(call, "pread-zero")) CHECK(pread(zero, buffer, BYTES, 0) == BYTES && buffer[BYTES - 1] == 0);
    else if (IS(call, "sendfile")) {
        lseek(source, 0, SEEK_SET), lseek(sink, 0, SEEK_SET);
        CHECK(sendfile(sink, source, NULL, 2 * BYTES) == BYTES && lseek(sink, 0, SEEK_CUR) == BYTES);
    } else if (IS(call, "copy_file_range")) {
        off64_t from = 0, to = 0;
        CHECK(copy_file_range(source, &from, sink, &to, BYTES, 0) == BYTES && from == BYTES && to == BYTES);
    } else if (IS(call, "splice-urandom")) {
        int room = fcntl(through[1], F_SETPIPE_SZ, 1 << 20);
        CHECK(splice(urandom, NULL, through[1], NULL, room, 0) == room && read(through[0], buffer, BYTES) == room);
    } else {
        /* These are short by nature, and a repeat would join two datagrams, hang, or raise SIGXFSZ. */
        CHECK(IS(call, "short"));
        for (int i = 0; i < 200; i++) {
            CHECK(send(datagrams[0], "ab", 2, 0) == 2 && send(datagrams[0], "c", 1, 0) == 1);
            CHECK(recv(datagrams[1], buffer, 9, MSG_WAITALL) == 2 && recv(datagrams[1], buffer, 9, MSG_WAITALL) == 1);
            CHECK(write(through[1], "ab", 2) == 2 && read(through[0], buffer, 9) == 2);
            CHECK(pwrite(sink, "abc", 3, BYTES - 2) == 2);
        }
    }
}

int main(int argc, char **argv) {
    int rounds = atoi(argv[2]);
    source = memfd_create("source", 0), sink = memfd_create("sink", 0);
    zero = open("/dev/zero", O_RDONLY), urandom = open("/dev/urandom", O_RDWR);
    CHECK(write(source, buffer, BYTES) == BYTES && !socketpair(AF_UNIX, SOCK_DGRAM, 0, datagrams) && !pipe(through));
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){BYTES + !IS(argv[1], "short"), RLIM_INFINITY});
    pid_t parent = getpid();
    if (rounds && !fork()) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        while (getppid() == parent) kill(parent, SIGWINCH), usleep(50);
        _exit(0);
    }
    if (!rounds) dprintf(1, "%d\n", getpid());
    for (int i = 0; rounds ? i < rounds : poll(&(struct pollfd){0, POLLIN}, 1, 0) == 0; i++) check(argv[1]);
}
