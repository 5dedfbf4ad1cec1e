/* bare_tracer COMMAND...: the least that any tracer does which sees each fork, exec and exit. It only resumes. */
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int status, gate[2];
    pipe(gate);
    pid_t pid = fork();
    if (pid == 0) return close(gate[1]), read(gate[0], &status, 1), execvp(argv[1], argv + 1);
    long events = PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT;
    if (ptrace(PTRACE_SEIZE, pid, 0, events)) return kill(pid, SIGKILL), 1;
    close(gate[1]);
    /* Polling is quicker than being woken. */
    while ((pid = waitpid(-1, &status, __WALL | WNOHANG)) >= 0) {
        if (pid == 0) sched_yield();
        else if (WIFSTOPPED(status)) ptrace(PTRACE_CONT, pid, 0, status >> 16 ? 0 : WSTOPSIG(status));
    }
}
