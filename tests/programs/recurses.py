"""Waits for input at the given depth of recursion."""

import sys


def rest():
    sys.stdin.readline()


def descend(depth):
    return descend(depth - 1) if depth > 1 else rest()


sys.setrecursionlimit(10000)
descend(int(sys.argv[1]))
