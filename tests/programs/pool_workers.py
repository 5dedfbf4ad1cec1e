"""pool_workers.py METHOD: 12 tasks on 3 workers, which are then terminated. Each range's value is its pid."""

import multiprocessing
import os
import sys

import nvtx


def meet(barrier):
    global everyone
    everyone = barrier


def task(_):
    pid = os.getpid()
    with nvtx.annotate("task", domain="app", payload=pid), nvtx.annotate("step", domain="app", payload=pid):
        everyone.wait()


if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    # A forked worker inherits this domain and string, and never registers them itself.
    nvtx.mark("task", domain="app", payload=os.getpid())
    with nvtx.annotate("pool", payload=os.getpid()), context.Pool(3, meet, [context.Barrier(3)]) as pool:
        pool.map(task, range(12), chunksize=1)
