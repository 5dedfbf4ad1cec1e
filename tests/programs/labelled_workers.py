"""Two forked workers take a rank and a title each, and emit on a thread that the kernel knows as "loader"."""

import multiprocessing
import os
import threading

import nvtx
import setproctitle


def load(loaded):
    setproctitle.setthreadtitle("loader")
    nvtx.mark("load")
    loaded.set()
    threading.Event().wait()


def work(rank):
    os.environ["RANK"] = str(rank)
    setproctitle.setproctitle(f"trainer {rank}")
    loaded = threading.Event()
    threading.Thread(target=load, args=[loaded], daemon=True).start()
    loaded.wait()


for rank in range(2):
    worker = multiprocessing.get_context("fork").Process(target=work, args=[rank])
    worker.start()
    worker.join()
