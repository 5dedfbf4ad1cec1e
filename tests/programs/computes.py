"""A fixed amount of bytecode, sorting and compression, in one thread."""

import json
import zlib


def collatz(number):
    steps = 0
    while number > 1:
        number = 3 * number + 1 if number % 2 else number // 2
        steps += 1
    return steps


def batch(first):
    lengths = {number: collatz(number) for number in range(first, first + 2000)}
    return zlib.compress(json.dumps(sorted(lengths.items(), key=lambda pair: pair[1])).encode())


for start in range(1, 300_000, 2000):
    batch(start)
