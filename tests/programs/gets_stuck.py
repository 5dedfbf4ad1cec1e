"""Blocks for ever in the way that its first argument names. The second is the start method."""

import multiprocessing as mp
import os
import signal
import subprocess
import sys
import threading
import time


def put_much(queue):
    queue.put(bytes(1 << 20))


def unread_queue():
    queue = mp.Queue()
    worker = mp.Process(target=put_much, args=(queue,))
    worker.start()
    worker.join()


def die(lock=None):
    if lock:
        lock.acquire()
    os.kill(os.getpid(), signal.SIGKILL)


def killed_holder():
    lock = mp.Lock()
    worker = mp.Process(target=die, args=(lock,))
    worker.start()
    worker.join()
    print(worker.pid, flush=True)
    lock.acquire()


def killed_in_map():
    mp.Pool(2).map(die, [None])


def unread_output():
    subprocess.Popen(["seq", "999999"], stdout=subprocess.PIPE).wait()


def wrong_pipe_first():
    """The shell waits for a job in the background with sigsuspend, if it is dash."""
    child = subprocess.Popen("seq 999999 >&2 & wait", shell=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    child.stdout.read()


def lock_both(first, second, barrier):
    with first:
        barrier.wait()
        second.acquire()


def abba():
    locks, barrier = [threading.Lock(), threading.Lock()], threading.Barrier(2)
    for order in locks, locks[::-1]:
        threading.Thread(target=lock_both, args=(*order, barrier)).start()
    while True:
        time.sleep(0.01)


def rest(wait=lambda: time.sleep(1000)):
    os.write(1, b"ready\n")  # One write, since several of these share a pipe.
    wait()


def idle_pool():
    with mp.Pool(2) as pool:
        pool.map(abs, range(9))
        rest()


def pool_that_reads():
    with mp.Pool(2):
        rest(lambda: os.read(3, 1))


def counting_semaphore():
    """Its takers have ended, and another thread will post it."""
    semaphore = mp.Semaphore(2)
    for _ in range(2):
        taker = mp.Process(target=semaphore.acquire)
        taker.start()
        taker.join()
    threading.Timer(1000, semaphore.release).start()
    rest(semaphore.acquire)


def full_queue():
    """The producer that filled it has ended, and the consumer is yet to start reading."""
    queue = mp.Queue(maxsize=1)
    mp.Process(target=time.sleep, args=(1000,)).start()
    producer = mp.Process(target=queue.put, args=(1,))
    producer.start()
    producer.join()
    rest(lambda: queue.put(2))


def service_with_pool():
    stop = threading.Event()
    with mp.Pool(2):
        signal.signal(signal.SIGTERM, lambda *_: stop.set())
        rest(stop.wait)


if __name__ == "__main__":
    mp.set_start_method(sys.argv[2])
    globals()[sys.argv[1]]()
