"""steady_pool.py RANGES WORK: two busy workers. With no arguments, prints the WORK for 10,000 ranges a second."""

import multiprocessing
import sys
import time

import nvtx

STAGES = ["load", "decode", "augment", "collate"]
RANGES_A_TASK = 200
WORKERS = 2


def task(work):
    for index in range(RANGES_A_TASK):
        with nvtx.annotate(STAGES[index % len(STAGES)], domain="app"):
            sum(range(work))


def run(ranges, work):
    with multiprocessing.get_context("fork").Pool(WORKERS) as pool:
        began = time.perf_counter()
        pool.map(task, [work] * (ranges // RANGES_A_TASK), chunksize=1)
        return time.perf_counter() - began


if __name__ == "__main__":
    if len(sys.argv) > 1:
        run(int(sys.argv[1]), int(sys.argv[2]))
    else:
        print(int(10_000 / run(10_000, 10_000)))
