"""Four workers with no annotations, which end together. One prints its pid and computes while the rest wait."""

import multiprocessing
import os
import time

context = multiprocessing.get_context("fork")
everyone = context.Barrier(4)


def work(rank: int) -> None:
    everyone.wait()
    if rank == 2:
        print(os.getpid(), flush=True)
        while time.process_time() < 1:
            pass


with context.Pool(4) as pool:
    pool.map(work, range(4), chunksize=1)
    pool.close()
    pool.join()
