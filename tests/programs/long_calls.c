/* long_calls CALL HOW: blocks in one call that its child satisfies in three parts, and checks that the call ends whole.
 * Before each part the child disturbs it. HOW is:
 *   signals  with ignored signals
 *   told     by printing the parent's pid, and waiting for a line or the end of stdin
 *   killed   as both of those in turn; the call may then be short, but its count must be true */
#include <linux/aio_abi.h>
#include <pty.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <termios.h>

#include "disturb.h"
#include "uring.h"

#define PARTS 3
#define PART (1 << 18)
#define BYTES (PARTS * PART)

static const char *call, *how;
static unsigned char data[BYTES], copy[BYTES + 1];
static int ends[2];
static pid_t parent;

static void disturb(void) {
    for (int i = 0; i < 10 && !IS(how, "told"); i++) send_when_asleep(parent, i % 2 ? SIGWINCH : SIGCHLD);
    await_state(parent, "S");
    if (!IS(how, "signals")) dprintf(1, "%d\n", parent), read(0, &(char){0}, 1);
}

/* Returns in the parent. The child calls `part` with 0, 1 and 2. */
static void start_child(void (*part)(int)) {
    parent = getpid();
    if (fork()) return;
    for (int i = 0; i < PARTS; i++) disturb(), part(i);
    _exit(0);
}

/* Of uneven sizes, and with an empty one. */
static struct iovec *pieces_of(unsigned char *bytes, size_t len) {
    static struct iovec pieces[4];
    size_t cuts[] = {0, len / 7, len / 7, len / 2 + 1, len};
    for (int i = 0; i < 4; i++) pieces[i] = (struct iovec){bytes + cuts[i], cuts[i + 1] - cuts[i]};
    return pieces;
}

static void take_part(int index) {
    static size_t taken;
    static int descriptors;
    for (size_t goal = index == 2 ? BYTES : (index + 1) * (BYTES / 8); taken < goal;) {
        char control[CMSG_SPACE(sizeof(int))];
        struct msghdr message = {NULL, 0, &(struct iovec){copy + taken, goal - taken}, 1, .msg_control = control, sizeof control};
        ssize_t len = recvmsg(ends[1], &message, 0);
        if (len < 0) len = read(ends[1], copy + taken, goal - taken), message.msg_controllen = 0;
        CHECK(len > 0);
        taken += len, descriptors += message.msg_controllen > 0;
    }
    CHECK(!memcmp(copy, data, taken) && descriptors == IS(call, "sendmsg"));
}

static ssize_t send_once(void) {
    struct msghdr message = {.msg_iov = pieces_of(data, BYTES), .msg_iovlen = 4};
    if (strstr(call, "writev2")) return pwritev2(ends[0], pieces_of(data, BYTES), 4, -1, 0);
    if (strstr(call, "writev")) return writev(ends[0], pieces_of(data, BYTES), 4);
    if (strstr(call, "write")) return write(ends[0], data, BYTES);
    if (IS(call, "sendmsg")) {
        struct { struct cmsghdr header; int fd; } control = {{.cmsg_len = CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}, 2};
        message.msg_control = &control, message.msg_controllen = sizeof control;
        return sendmsg(ends[0], &message, 0);
    }
    if (IS(call, "sendmmsg")) {
        struct mmsghdr both[2] = {{{.msg_iov = message.msg_iov, .msg_iovlen = 3}}, {{.msg_iov = message.msg_iov + 3, .msg_iovlen = 1}}};
        CHECK(sendmmsg(ends[0], both, 2, 0) > 0);
        return both[0].msg_len + both[1].msg_len;
    }
    if (IS(call, "sendfile")) {
        int file = memfd_create("data", 0);
        CHECK(write(file, data, BYTES) == BYTES);
        return sendfile(ends[0], file, &(off_t){0}, 2 * BYTES);
    }
    if (IS(call, "splice")) {
        int through[2];
        CHECK(!pipe(through) && fcntl(through[1], F_SETPIPE_SZ, 1 << 20) > 0 && write(through[1], data, BYTES) == BYTES);
        return splice(through[0], NULL, ends[0], NULL, 2 * BYTES, 0);
    }
    return send(ends[0], data, BYTES, 0);
}

static void check_send(void) {
    start_child(take_part);
    ssize_t sent = send_once();
    CHECK(sent == BYTES || (sent > 0 && IS(how, "killed")));
    CHECK(sent == BYTES || write(ends[0], data + sent, BYTES - sent) == BYTES - sent);
}

static void give_part(int index) { CHECK(write(ends[1], data + 10 * index, 10) == 10); }

static void check_receive(void) {
    struct msghdr message = {.msg_iov = pieces_of(copy, 30), .msg_iovlen = 4};
    struct mmsghdr messages[PARTS];
    for (int i = 0; i < PARTS; i++) {
        static struct iovec each[PARTS];
        each[i] = (struct iovec){copy + 10 * i, 10}, messages[i] = (struct mmsghdr){{.msg_iov = each + i, .msg_iovlen = 1}};
    }
    if (IS(call, "low-water")) setsockopt(ends[0], SOL_SOCKET, SO_RCVLOWAT, &(int){30}, sizeof(int));
    start_child(give_part);
    if (IS(call, "recvmmsg-stream")) {
        messages[0].msg_hdr = message;
        CHECK(recvmmsg(ends[0], messages, 1, MSG_WAITALL, NULL) == 1 && messages[0].msg_len == 30);
    } else if (strstr(call, "recvmmsg")) CHECK(recvmmsg(ends[0], messages, PARTS, 0, NULL) == PARTS);
    else if (strstr(call, "recvmsg")) CHECK(recvmsg(ends[0], &message, MSG_WAITALL) == 30);
    else if (strstr(call, "recv")) CHECK(recv(ends[0], copy, 30, MSG_WAITALL | (strstr(call, "peek") ? MSG_PEEK : 0)) == 30);
    else CHECK(read(ends[0], copy, 100) == 30);
    CHECK(!memcmp(copy, data, 30));
    /* An interrupted recvmmsg leaves its error for the next call. */
    if (strstr(call, "recvmmsg")) CHECK(recv(ends[0], copy, 1, MSG_DONTWAIT) == -1 && errno == EAGAIN);
}

static int readable[PARTS], writable[PARTS];

static void make_ready(int index) { CHECK(write(writable[index], "", 1) == 1); }

static void check_events(void) {
    for (int i = 0; i < PARTS; i++) pipe(ends), readable[i] = ends[0], writable[i] = ends[1];
    if (IS(call, "io_uring_enter")) {
        volatile unsigned *completed;
        int ring = uring_polling(readable, PARTS, &completed);
        start_child(make_ready);
        CHECK(syscall(SYS_io_uring_enter, ring, PARTS, PARTS, IORING_ENTER_GETEVENTS, NULL, 0) == PARTS && *completed == PARTS);
        return;
    }
    aio_context_t context = 0;
    struct io_event events[PARTS];
    if (syscall(SYS_io_setup, PARTS, &context)) exit(77);
    for (int i = 0; i < PARTS; i++) {
        struct iocb request = {.aio_data = i, .aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = readable[i], .aio_buf = POLLIN};
        CHECK(syscall(SYS_io_submit, context, 1, &(struct iocb *){&request}) == 1);
    }
    start_child(make_ready);
    CHECK(syscall(SYS_io_getevents, context, PARTS, PARTS, events, NULL) == PARTS);
    for (int i = 0; i < PARTS; i++) CHECK(events[i].data == i);
}

static struct sockaddr_un address = {AF_UNIX};

static void accept_at_last(int index) { CHECK(index < 2 || accept(ends[1], NULL, NULL) >= 0); }

static void connect_at_last(int index) { CHECK(index < 2 || !connect(ends[0], (void *)&address, sizeof address)); }

static void check_connection(void) {
    sprintf(address.sun_path + 1, "long_calls %d", getpid());
    ends[0] = socket(AF_UNIX, SOCK_STREAM, 0), ends[1] = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(!bind(ends[1], (void *)&address, sizeof address) && !listen(ends[1], 0));
    set_timeout(ends[0], SO_SNDTIMEO, 80000), set_timeout(ends[1], SO_RCVTIMEO, 80000);
    if (IS(call, "accept")) return start_child(connect_at_last), CHECK(accept(ends[1], NULL, NULL) >= 0);
    CHECK(!connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&address, sizeof address));
    start_child(accept_at_last);
    CHECK(!connect(ends[0], (void *)&address, sizeof address));
}

static void reset_at_last(int index) {
    if (index == 0) give_part(0);
    if (index == 2) setsockopt(ends[1], SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
}

/* The call returns what it has, and the next one reports the reset. */
static void check_reset(void) {
    start_child(reset_at_last);
    close(ends[1]);
    CHECK(recv(ends[0], copy, 30, MSG_WAITALL) == 10);
    CHECK(recv(ends[0], copy, 30, 0) == -1 && errno == ECONNRESET);
}

static void connect_ends(void) {
    if (strstr(call, "pipe")) pipe(ends), memcpy(ends, (int[]){ends[1], ends[0]}, sizeof ends);
    else if (strstr(call, "tcp")) tcp_pair(ends);
    else if (!strstr(call, "terminal")) socketpair(AF_UNIX, strstr(call, "mmsg-datagram") ? SOCK_DGRAM : SOCK_STREAM, 0, ends);
    else {
        struct termios raw = {0};
        cfmakeraw(&raw), raw.c_cc[VMIN] = 30;
        CHECK(openpty(ends + 1, ends, NULL, &raw, NULL) == 0);
    }
    if (strstr(call, "timeout")) set_timeout(ends[0], SO_SNDTIMEO, 80000), set_timeout(ends[0], SO_RCVTIMEO, 80000);
}

int main(int argc, char **argv) {
    call = argv[1], how = argv[2];
    for (size_t i = 0; i < BYTES; i++) data[i] = i % 251;
    connect_ends();
    if (strstr(call, "io_")) check_events();
    else if (IS(call, "accept") || IS(call, "connect")) check_connection();
    else if (strstr(call, "reset")) check_reset();
    else if (strstr(call, "recv") || strstr(call, "read") || IS(call, "low-water")) check_receive();
    else check_send();
    int status;
    CHECK(wait(&status) > 0 && status == 0);
}
