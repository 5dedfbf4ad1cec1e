"""stands_still.py SCENE: prints its pid, and stays in the scene until its input ends."""

import multiprocessing
import os
import signal
import sys
import threading
import zlib


def await_input():
    print(os.getpid(), flush=True)
    sys.stdin.read()


def rest(event):
    event.wait()


def crowd():
    """Three children, with two alike threads each."""
    for _ in range(3):
        if os.fork() == 0:
            for name in ("first\x1b[2J", "second"):
                threading.Thread(target=rest, args=(threading.Event(),), name=name, daemon=True).start()
            sys.stdin.read()
            os._exit(0)
    await_input()


def squeeze():
    data = os.urandom(8 << 20)
    while True:
        zlib.compress(data)


def busy():
    threading.Thread(target=squeeze, daemon=True).start()
    await_input()


def die_holding(lock):
    lock.acquire()
    os.kill(os.getpid(), signal.SIGKILL)


def dead_holder():
    lock = multiprocessing.get_context("fork").Lock()
    child = os.fork()
    if child == 0:
        die_holding(lock)
    os.waitpid(child, 0)
    print(os.getpid(), child, flush=True)
    lock.acquire()


def full_pipe():
    """Waits for a child that waits for room in a pipe."""
    _, writer = os.pipe()
    child = os.fork()
    if child == 0:
        os.write(writer, bytes(4 << 20))
    print(os.getpid(), child, flush=True)
    os.waitpid(child, 0)


def closed():
    """Has a child that is not dumpable, and one that has exited."""
    import ctypes

    if os.fork() == 0:
        os._exit(0)
    if os.fork() == 0:
        ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
        await_input()
        os._exit(0)
    rest(threading.Event())


globals()[sys.argv[1]]()
