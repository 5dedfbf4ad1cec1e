"""Collects garbage in one thread until its input ends, while others compute, hash with no GIL, and sleep."""

import gc
import hashlib
import sys
import threading
import time

heap = [[number] for number in range(200000)]
done = []


def collect():
    while not done:
        gc.collect()


def compute():
    number = 0
    while not done:
        number = (number + 1) % 100


def digest():
    data = b"x" * (16 << 20)
    while not done:
        hashlib.sha256(data)


def rest():
    while not done:
        time.sleep(0.05)


gc.disable()
threads = [threading.Thread(target=work) for work in (collect, compute, digest, rest)]
for thread in threads:
    thread.start()
sys.stdin.read()
done.append(True)
for thread in threads:
    thread.join()
