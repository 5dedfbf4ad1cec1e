"""asks_for_dump.py SUPERVISOR MANNER PID...: asks a supervisor for a dump, as `forkline dump` does or less politely."""

import ctypes
import json
import os
import signal
import socket
import sys

supervisor, manner, pids = int(sys.argv[1]), sys.argv[2], [int(pid) for pid in sys.argv[3:]]
listener = socket.socket(socket.AF_UNIX)
if manner != "absent":
    listener.bind(f"\0forkline-dump-{os.getpid():08x}")
    listener.listen()
assert ctypes.CDLL(None).sigqueue(supervisor, signal.SIGRTMAX - 3, ctypes.c_uint64(os.getpid() << 32)) == 0
if manner == "absent":
    sys.exit()
connection, _ = listener.accept()
if manner != "silent":
    connection.sendall(b"[oops" if manner == "garbled" else json.dumps(pids).encode())
    connection.shutdown(socket.SHUT_WR)
if manner != "leaving":
    answer = connection.makefile().read()
    print([process["pid"] for process in json.loads(answer)["processes"]] if answer else "hung up")
