"""Prints the nanoseconds that a call of the function in its first argument takes, of as many as its second says."""

import sys
import time


def chosen():
    pass


def other():
    pass


def measure(function, count):
    began = time.perf_counter_ns()
    for _ in range(count):
        function()
    return (time.perf_counter_ns() - began) / count


chosen()
print(measure(globals()[sys.argv[1]], int(sys.argv[2])))
