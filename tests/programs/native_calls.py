"""Takes turns in zlib, in a hash and in the garbage collector, for two seconds of CPU time."""

import gc
import os
import time
import zlib

DATA = os.urandom(100_000).hex().encode()
GARBAGE = [[number] for number in range(100_000)]


def compress_chunk():
    zlib.compress(DATA)


def check_chunk():
    zlib.adler32(DATA * 20)


def collect_garbage():
    gc.collect()


while time.thread_time() < 2:
    compress_chunk()
    check_chunk()
    collect_garbage()
