/* Just enough of io_uring to wait for descriptors. */
#include <linux/io_uring.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* Returns a ring with a poll of each descriptor ready to submit, and the address of its count of completions.
 * Exits with 77 where io_uring is turned off. */
static inline int uring_polling(const int *fds, unsigned count, volatile unsigned **completed) {
    struct io_uring_params it = {0};
    int ring = syscall(SYS_io_uring_setup, 8, &it);
    if (ring < 0 || !(it.features & IORING_FEAT_EXT_ARG)) exit(77);
    char *rings = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *entries = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    for (unsigned i = 0; i < count; i++) {
        entries[i] = (struct io_uring_sqe){.opcode = IORING_OP_POLL_ADD, .fd = fds[i], .poll_events = POLLIN};
        ((unsigned *)(rings + it.sq_off.array))[i] = i;
    }
    *(unsigned *)(rings + it.sq_off.tail) = count;
    *completed = (unsigned *)(rings + it.cq_off.tail);
    return ring;
}
