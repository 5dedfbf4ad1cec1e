"""regresses.py none|compute|sleep: a pool of workers, with a regression planted in one function."""

import multiprocessing
import sys
import time


def use_cpu(seconds):
    # By the CPU's clock, so that the machine's speed and load do not matter.
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(2000))


def added():
    end = time.process_time() + 0.3
    while time.process_time() < end:
        sum(range(2000))


def fetch(planted):
    if planted == "sleep":
        time.sleep(1)


def task(planted):
    fetch(planted)
    use_cpu(0.15)
    if planted == "compute":
        added()


if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.map(task, [sys.argv[1]] * 4, 1)
