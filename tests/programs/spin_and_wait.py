"""One worker spins and one waits on a lock, until standard input closes. Nothing is annotated."""

import multiprocessing
import sys


def spin(stop):
    while not stop.value:
        pass


def wait_for_lock(lock):
    lock.acquire()


if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    stop, lock = context.RawValue("i"), context.Lock()
    lock.acquire()
    workers = [context.Process(target=spin, args=[stop]), context.Process(target=wait_for_lock, args=[lock])]
    for worker in workers:
        worker.start()
    print(*(worker.pid for worker in workers), flush=True)
    sys.stdin.read()
    stop.value = 1
    lock.release()
    for worker in workers:
        worker.join()
