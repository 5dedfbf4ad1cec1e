"""A loop with a callback that blocks it, one that only keeps it busy, and tasks that await until stdin closes."""

import asyncio
import os
import sys
import time


def blocking_query():
    time.sleep(0.25)


async def blocks():
    for _ in range(2):
        blocking_query()
        await asyncio.sleep(0.01)


async def takes_turns():
    until = time.monotonic() + 0.3
    while time.monotonic() < until:
        sum(range(10_000))
        await asyncio.sleep(0)


async def rows(closed):
    yield await closed.wait()


async def fetch(closed):
    async for _ in rows(closed):
        pass


async def main():
    closed = asyncio.Event()
    asyncio.get_running_loop().add_reader(sys.stdin, lambda: os.read(0, 1) or closed.set())
    fetches = [asyncio.create_task(fetch(closed)), asyncio.create_task(fetch(closed), name="second")]
    await blocks()
    await takes_turns()
    print(os.getpid(), flush=True)
    await asyncio.gather(*fetches)


asyncio.run(main())
