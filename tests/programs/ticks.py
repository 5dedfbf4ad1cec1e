"""Spends half of each 10 ms tick in each of two functions, and half of that on each of two lines."""

from time import monotonic


def first(start):
    while monotonic() < start + 0.0025: ...  # fmt: skip
    while monotonic() < start + 0.005: ...  # fmt: skip


def second(start):
    while monotonic() < start + 0.01: ...  # fmt: skip


began = monotonic()
for tick in range(400):
    first(began + tick / 100)
    second(began + tick / 100)
