/* kills WAY COUNT: starts that many children in a group of their own, and kills them. With no children, it dies. */
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "emit.h"

#define WAY(name) (!strcmp(way, name))

static void reraise(int number) {
    signal(number, SIG_DFL);
    raise(number);
}

static void do_nothing(int number) {}

static void die(const char *way) {
    int ends[2];
    int *volatile nowhere = (int *)16;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (WAY("abort")) abort();
    if (WAY("raise")) raise(SIGKILL);
    if (WAY("reraise")) signal(SIGSEGV, reraise);
    if (WAY("fault") || WAY("reraise")) *nowhere = 0;
    if (WAY("pipe")) signal(SIGPIPE, SIG_DFL), pipe(ends), close(ends[0]), write(ends[1], "", 1);
    if (WAY("timer")) setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 1000}}, NULL), pause();
    if (WAY("survive")) signal(SIGTERM, do_nothing), raise(SIGTERM);
}

static void kill_one(const char *way, pid_t child) {
    if (WAY("kill")) CHECK(kill(child, SIGKILL) == 0);
    if (WAY("term")) CHECK(kill(child, SIGTERM) == 0);
    if (WAY("syscall")) CHECK(syscall(SYS_kill, child, SIGKILL) == 0);
    if (WAY("tgkill")) CHECK(tgkill(child, child, SIGKILL) == 0);
    if (WAY("pidfd")) {
        int pidfd = syscall(__NR_pidfd_open, child, 0);
        if (pidfd < 0) return kill_one("kill", child);
        CHECK(syscall(__NR_pidfd_send_signal, dup2(pidfd, 120), SIGKILL, NULL, 0) == 0);
    }
}

int main(int unused, char **words) {
    const char *way = words[1];
    int count = atoi(words[2]);
    pid_t children[count + 1];
    if (count == 0) die(way);
    for (int i = 0; i < count; i++) {
        if ((children[i] = fork()) == 0) sleep(60), _exit(0);
        CHECK(setpgid(children[i], children[0]) == 0);
    }
    if (WAY("killpg")) CHECK(killpg(children[0], SIGKILL) == 0);
    if (WAY("group")) CHECK(kill(-children[0], SIGKILL) == 0);
    for (int i = 0; i < count; i++) kill_one(way, children[i]);
    for (int i = 0; i < count; i++) CHECK(WIFSIGNALED(reap(children[i])));
}
