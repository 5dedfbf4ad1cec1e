/* Rank N emits 1,000 * (N + 1) ranges, and its forked child 10. Then all meet at a barrier 20 times. */
#include <mpi.h>

#include "emit.h"

static void mark_round(const char *side, int round) {
    char name[32];
    snprintf(name, sizeof name, "%s %d", side, round);
    nvtxMarkA(name);
}

int main(int argc, char **argv) {
    pid_t child = fork();
    if (child == 0) {
        emit("load", 10);
        _exit(0);
    }
    CHECK(reap(child) == 0);

    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    emit("step", 1000 * (rank + 1));
    for (int round = 0; round < 20; round++) {
        mark_round("before", round);
        MPI_Barrier(MPI_COMM_WORLD);
        mark_round("after", round);
    }
    return MPI_Finalize();
}
