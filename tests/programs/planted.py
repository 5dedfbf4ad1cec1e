"""Jobs with no annotations, each held up for a second by `planted`. Any `bystander` is one that nobody waits for."""

import gc
import multiprocessing
import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor


def planted(seconds=1.0):
    time.sleep(seconds)


def planted_work(seconds=1.0):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass


def bystander(stop=None):
    while not (stop and stop.is_set()):
        time.sleep(0.05)


def task(number):
    if number == 1:
        planted()


def pool():
    multiprocessing.Process(target=bystander, daemon=True).start()
    with multiprocessing.Pool(2) as workers:
        workers.map(task, range(8), 1)


def executor():
    with ProcessPoolExecutor(2) as workers:
        list(workers.map(task, range(8)))


def threads():
    with ThreadPoolExecutor(2) as workers:
        list(workers.map(task, range(8)))


def produce(queue):
    for number in range(10):
        planted(0.1)
        queue.put(number)


def queue():
    items = multiprocessing.Queue()
    multiprocessing.Process(target=bystander, daemon=True).start()
    multiprocessing.Process(target=produce, args=[items]).start()
    sum(items.get() for _ in range(10))


def hold(lock, has_it):
    with lock:
        has_it.set()
        planted()
    bystander()


def lock():
    shared, has_it = multiprocessing.Lock(), multiprocessing.Event()
    multiprocessing.Process(target=hold, args=[shared, has_it], daemon=True).start()
    has_it.wait()
    with shared:
        pass


def serve(listener):
    while True:
        client, _ = listener.accept()
        with client:
            client.recv(1)
            planted(0.1)
            client.send(b"!")


def server():
    listener = socket.create_server(("127.0.0.1", 0))
    multiprocessing.Process(target=serve, args=[listener], daemon=True).start()
    for _ in range(10):
        with socket.create_connection(listener.getsockname()) as client:
            client.send(b"?")
            client.recv(1)


def heartbeat():
    stop = threading.Event()
    thread = threading.Thread(target=bystander, args=[stop])
    thread.start()
    planted()
    stop.set()
    thread.join()


def polled_child():
    child = subprocess.Popen([sys.executable, __file__, "planted"])
    while child.poll() is None:
        time.sleep(0.05)


def polled_by_library():
    subprocess.Popen([sys.executable, __file__, "planted"]).wait(timeout=100)


def gil():
    threading.Thread(target=planted_work, args=[100], daemon=True).start()
    # A sleep that ends before the other thread has had a CPU is followed by no wait for the GIL.
    while time.process_time() - time.thread_time() < 1:
        time.sleep(0.0005)


def collects():
    kept = [[] for _ in range(200_000)]
    until = time.thread_time() + 1
    while kept and time.thread_time() < until:
        gc.collect()


def pickles():
    data = [str(number) for number in range(20_000)]
    until = time.thread_time() + 1
    while time.thread_time() < until:
        pickle._dumps(data)


def imports():
    until = time.thread_time() + 1
    known = set(sys.modules)
    while time.thread_time() < until:
        __import__("email.mime.multipart")
        for name in set(sys.modules) - known:
            del sys.modules[name]


def say_and_hang(number):
    if number == 1:
        print("stuck", flush=True)
        planted(1000)


def hang():
    multiprocessing.Process(target=bystander, daemon=True).start()
    with multiprocessing.Pool(2) as workers:
        workers.map(say_and_hang, range(8), 1)


def unread_beside_heartbeat():
    threading.Thread(target=bystander, daemon=True).start()
    subprocess.Popen(["yes"], stdout=subprocess.PIPE).wait()


def crashing_worker():
    with ProcessPoolExecutor(2) as workers:
        workers.submit(abort_in_worker).result()


def abort_in_worker():
    os.abort()


def tolerates():
    subprocess.run(["false"], check=False)
    planted(0.5)
    sys.exit(1)


if __name__ == "__main__":
    multiprocessing.set_start_method((sys.argv[2:] or ["fork"])[0])
    globals()[sys.argv[1]]()
