"""Each of four workers does two batches, however the machine schedules them. Rank 2 is slow to load."""

import multiprocessing
import os
import time

import nvtx  # type: ignore[import-untyped]

context = multiprocessing.get_context("fork")
everyone = context.Barrier(4)


def work(rank: int) -> None:
    os.environ["RANK"] = str(rank)
    everyone.wait()
    for batch in range(2):
        with nvtx.annotate("batch", payload=batch):
            with nvtx.annotate("load"):
                time.sleep(0.8 if rank == 2 else 0.01)
            with nvtx.annotate("compute"):
                time.sleep(0.2)


with context.Pool(4) as pool:
    pool.map(work, range(4), chunksize=1)
    pool.close()
    pool.join()
