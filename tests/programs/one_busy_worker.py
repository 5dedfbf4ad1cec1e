"""Four workers with no annotations, which end together. One prints its pid and computes while the rest wait."""

import multiprocessing
import os
import sys
import time

context = multiprocessing.get_context("fork")
everyone = context.Barrier(4)


def work(rank: int) -> None:
    everyone.wait()
    if rank == 2:
        print(os.getpid(), flush=True)
        while time.process_time() < 1:
            pass


# However fast the machine, imports take long enough to be sampled and to be seen on the timeline.
while time.process_time() < 0.15:
    __import__("colorsys")
    del sys.modules["colorsys"]

with context.Pool(4) as pool:
    pool.map(work, range(4), chunksize=1)
    pool.close()
    pool.join()
