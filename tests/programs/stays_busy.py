"""stays_busy.py SECONDS: computes in one thread for that long, ten calls deep, and prints its own CPU time."""

import sys
import time


def collatz(number):
    steps = 0
    while number > 1:
        number = 3 * number + 1 if number % 2 else number // 2
        steps += 1
    return steps


def descend(depth, deadline):
    if depth > 0:
        return descend(depth - 1, deadline)
    while time.monotonic() < deadline:
        for number in range(1000, 1100):
            collatz(number)


descend(8, time.monotonic() + float(sys.argv[1]))
print(time.process_time())
