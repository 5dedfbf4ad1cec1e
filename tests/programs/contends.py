"""On one CPU, two threads compute while twenty only nap, until the two have had half a second of it each."""

import os
import threading
import time


def compute():
    while time.thread_time() < 0.5:
        sum(range(1000))


def nap():
    while True:
        time.sleep(0.001)


os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
for _ in range(20):
    threading.Thread(target=nap, daemon=True).start()
for name in "left", "right":
    threading.Thread(target=compute, name=name).start()
