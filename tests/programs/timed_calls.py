"""Calls functions in the way that its argument names. Those that tests time begin with `timed`, or are in `Timed`."""

import asyncio
import cProfile
import ctypes
import inspect
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import traceback


def timed_plain(number=1, *, scale=2):
    return number * scale


def timed_recursion(depth):
    return depth and timed_recursion(depth - 1)


def timed_raiser():
    raise KeyError("planted")


def timed_generator():
    yield 1
    yield 2


def timed_dropped():
    yield from range(5)


def timed_travelling():
    yield from range(4)


async def timed_coroutine(seconds):
    await asyncio.sleep(seconds)


def timed_callback(_argument):
    return None


class Timed:
    def method(self):
        def inner():
            return timed_plain()

        return inner()


def shapes():
    Timed().method()
    timed_recursion(3)
    try:
        timed_raiser()
    except KeyError:
        traceback.print_exc()
    list(timed_generator())
    for _ in range(3):
        next(timed_dropped())
    asyncio.run(timed_coroutine(0.05))
    travelling = timed_travelling()
    for _ in range(5):
        thread = threading.Thread(target=lambda: next(travelling, None))
        thread.start()
        thread.join()
    libc, thread = ctypes.CDLL(None), ctypes.c_void_p()
    callback = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(timed_callback)
    libc.pthread_create(ctypes.byref(thread), None, callback, None)
    libc.pthread_join(thread, None)
    print(inspect.signature(timed_plain), pickle.dumps(timed_plain), timed_plain.__code__.co_code)
    print(sys.getprofile(), sys.gettrace(), sorted(sys.modules))


def beside_tools():
    """Prints what a tracer and a profiler see."""
    seen = []

    def note(frame, event, _argument):
        seen.append((frame.f_code.co_name, event))
        return note

    for install, installed in [(sys.settrace, sys.gettrace), (sys.setprofile, sys.getprofile)]:
        install(note)
        timed_plain()
        assert installed() is note
        install(None)
    with cProfile.Profile() as profile:
        timed_plain()
    timed_plain()
    print(seen, [entry.callcount for entry in profile.getstats() if entry.code is timed_plain.__code__])


def timed_victim():
    for _ in range(100):
        timed_plain()
    os.kill(os.getpid(), signal.SIGKILL)


def workers(method):
    context = multiprocessing.get_context(method)
    with context.Pool(2) as pool:
        pool.map(timed_plain, range(50))
    victim = context.Process(target=timed_victim)
    victim.start()
    victim.join()


def timed_step(seconds):
    time.sleep(seconds)


def stragglers(seconds):
    children = [multiprocessing.Process(target=timed_step, args=(it,)) for it in (0.01, 0.01, float(seconds))]
    for child in children:
        child.start()
    for child in children:
        child.join()


def on_request():
    print(os.getpid(), flush=True)
    for _ in sys.stdin:
        timed_plain()
        Timed().method()
        print("done", flush=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
