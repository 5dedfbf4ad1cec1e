"""Runs short calls; exceptions and generators; and coroutines, for a second of CPU time each, on its last CPU."""

import asyncio
import os
import time

# Brief steps of generators and coroutines tear stacks, but may never be read whole. Adding this many outlasts a read.
LONG = 2000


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


def numbers():
    for _ in range(10):
        yield item()


def total():
    return sum(range(LONG))


def totals():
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


async def leaf(count):
    return sum(range(count))


async def task(end):
    while time.thread_time() < end:
        for _ in range(20):
            await leaf(20)
            await asyncio.sleep(0)
        await leaf(LONG)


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
        sorted(totals())
    asyncio.run(tasks(3))


os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
main()
