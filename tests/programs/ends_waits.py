"""Waits for multiprocessing's and subprocess's children, and prints what the recording should say, as ends_waits.c."""

import multiprocessing
import os
import subprocess
import sys
import time


def await_sleep(pid):
    while True:
        with open(f"/proc/{pid}/stat") as stat:
            if stat.read().rpartition(")")[2].split()[0] == "S":
                return
        time.sleep(0.001)


def work(parent, connection, semaphore):
    connection.recv_bytes()
    await_sleep(parent)
    connection.send_bytes(b"x")
    connection.recv_bytes()
    await_sleep(parent)
    semaphore.release()


if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    (ours, theirs), semaphore = context.Pipe(), context.Semaphore(0)
    child = context.Process(target=work, args=(os.getpid(), theirs, semaphore))
    child.start()
    ours.send_bytes(b"x")
    ours.recv_bytes()
    ours.send_bytes(b"x")
    semaphore.acquire()
    print(f"read|Socket|{os.fstat(ours.fileno()).st_ino}||false|Returned|{child.pid}")
    print(f"sem_wait|SharedSemaphore|*||false|Returned|{child.pid}")
    child.join()

    # The child of vfork closes our end and moves its own, in our memory.
    script = f"read x; until grep -q ') S' /proc/{os.getpid()}/stat; do :; done; echo"
    with subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        os.write(shell.stdin.fileno(), b"\n")
        os.read(shell.stdout.fileno(), 1)
        print(f"read|Pipe|{os.fstat(shell.stdout.fileno()).st_ino}||false|Returned|{shell.pid}")
