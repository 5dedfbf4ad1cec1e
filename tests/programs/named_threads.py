"""Runs two threads, one after the other, so that the second reuses the first's pthread_t. A line of input ends each."""

import sys
import threading


def first():
    sys.stdin.readline()


def second():
    sys.stdin.readline()


for work, name in [(first, "loader"), (second, "saver")]:
    thread = threading.Thread(target=work, name=name)
    thread.start()
    print(thread.native_id, flush=True)
    thread.join()
