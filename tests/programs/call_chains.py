"""Runs short calls; exceptions and generators; and coroutines, for a second of CPU time each, on its last CPU."""

import asyncio
import os
import time


def parse_digits():
    return int("1234567" * 12)


def parse():
    return parse_digits()


def émettre_数字():
    return str(7**100)


def émettre():
    return émettre_数字()


def fail():
    raise KeyError


def recover():
    try:
        fail()
    except KeyError:
        pass


def item():
    return 1


def total():
    return sum(range(50))


def numbers():
    # `item` returns too soon to be sure of a sample. It is here to tear stacks.
    for _ in range(10):
        yield item()
    yield total()


def digits():
    for _ in range(3):
        yield 7


def letters():
    for _ in range(3):
        yield "a"


def add(items):
    return sum(items)


def pick(items):
    return max(items)


async def leaf():
    return sum(range(20))


async def task(end):
    while time.thread_time() < end:
        for _ in range(20):
            await leaf()
            await asyncio.sleep(0)


async def tasks(end):
    await asyncio.gather(*[task(end) for _ in range(5)])


def main():
    while time.thread_time() < 1:
        for _ in range(100):
            parse()
            émettre()
    while time.thread_time() < 2:
        for _ in range(100):
            recover()
            sorted(numbers())
            add(digits())
            pick(letters())
    asyncio.run(tasks(3))


os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
main()
