"""grows.py SHARED_MB LEAK_MB: four forked workers share SHARED_MB. On a line of stdin, one leaks LEAK_MB.

It prints "forked", then the leaker's pid once it has leaked, and ends when stdin closes.
"""

import os
import select
import sys
import time


def load(megabytes):
    return b"x" * (megabytes * 1_000_000)


def compute():
    return sum(number * number for number in range(2_000))


def remember(cache):
    cache.append(b"y" * 2_000_000)  # the leak


def leak(megabytes):
    cache = []
    for _ in range(megabytes // 2):
        compute()
        remember(cache)
        time.sleep(0.005)
    return cache


def main():
    data = load(int(sys.argv[1]))
    for worker in range(4):
        if os.fork() == 0:
            if worker == 3:
                print("forked", flush=True)
                sys.stdin.readline()
                data = [data, leak(int(sys.argv[2]))]
                print(os.getpid(), flush=True)
            hang_up = select.poll()
            hang_up.register(0, select.POLLHUP)
            hang_up.poll()
            os._exit(0)
    for _ in range(4):
        os.wait()


main()
