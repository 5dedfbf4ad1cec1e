/* fails_exec WHERE CALL PROGRAM...: tries to start each program with the call, in itself, a fork or a vfork, and prints
   what came of it. For a program named "wait" it prints that word and reads a line, and "bad" is a bad pointer. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef OLD_SPAWN
__asm__(".symver posix_spawn, posix_spawn@GLIBC_2.2.5");
#endif

#define CALL(name) if (!strcmp(call, name))
/* More than the registers hold. */
#define ARGUMENTS "1", "2", "3", "4", "5", "6", "7"

static char *environment[] = {"GIVEN=yes", NULL};
static char long_word[1 << 22];

static void search(const char *name, char **argv) {
    char path[4096];
    for (const char *rest = getenv("PATH"); *rest; rest += *rest == ':') {
        int len = strcspn(rest, ":");
        snprintf(path, sizeof path, "%.*s/%s", len, rest, name);
        execv(path, argv);
        rest += len;
    }
}

/* Returns the error. */
static int start(const char *call, char *program, char *name) {
    char *argv[] = {name, ARGUMENTS, NULL};
    pid_t child;
    int error = -1;
    CALL("execve") execve(program, argv, environment);
    CALL("execv") execv(program, argv);
    CALL("execvp") execvp(program, argv);
    CALL("execvpe") execvpe(program, argv, environment);
    CALL("execl") execl(program, name, ARGUMENTS, NULL);
    CALL("execlp") execlp(program, name, ARGUMENTS, NULL);
    CALL("execle") execle(program, name, ARGUMENTS, NULL, environment);
    CALL("fexecve") fexecve(open(program, O_RDONLY), argv, environment);
#if __GLIBC__ && __GLIBC_MINOR__ >= 34
    CALL("execveat") execveat(open(".", O_RDONLY), program, argv, environment, 0);
#else
    CALL("execveat") syscall(SYS_execveat, open(".", O_RDONLY), program, argv, environment, 0);
#endif
    CALL("syscall") syscall(SYS_execve, program, argv, environment);
    CALL("search") search(program, argv);
    CALL("too-long") execl(program, name, memset(long_word, 'a', sizeof long_word - 1), NULL);
    CALL("posix_spawn") error = posix_spawn(&child, program, NULL, NULL, argv, environment);
    CALL("posix_spawnp") error = posix_spawnp(&child, program, NULL, NULL, argv, environment);
    if (error == 0) waitpid(child, NULL, 0);
    return error < 0 ? errno : error;
}

static void on_signal(int signal) { write(1, "signal\n", 7); }

static int start_in(const char *where, const char *call, char *program, char *name) {
    if (!strcmp(where, "self")) return start(call, program, name);
    int status;
    pid_t child = !strcmp(where, "fork") ? fork() : vfork();
    if (child == 0) _exit(start(call, program, name));
    return waitpid(child, &status, 0), WEXITSTATUS(status);
}

int main(int argc, char **argv) {
    char line[8], *bad = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    setbuf(stdout, NULL);
    if (getenv("HANDLES_SIGNALS")) signal(SIGURG, on_signal), signal(SIGWINCH, on_signal);
    for (char **program = argv + 3; *program; program++) {
        if (!strcmp(*program, "wait")) puts("wait"), fgets(line, sizeof line, stdin);
        else printf("%d\n", start_in(argv[1], argv[2], strcmp(*program, "bad") ? *program : bad, *program));
    }
}
