"""One worker spins while it holds a lock, and the other waits for that lock. They run until they are killed."""

import multiprocessing
import sys


def spin(lock, is_held):
    with lock:
        is_held.set()
        while True:
            pass


def wait_for_lock(lock):
    lock.acquire()


if __name__ == "__main__":
    lock, is_held = multiprocessing.Lock(), multiprocessing.Event()
    multiprocessing.Process(target=spin, args=(lock, is_held), daemon=True).start()
    is_held.wait()
    waiter = multiprocessing.Process(target=wait_for_lock, args=(lock,), daemon=True)
    waiter.start()
    print(waiter.pid, flush=True)
    sys.stdin.read()
