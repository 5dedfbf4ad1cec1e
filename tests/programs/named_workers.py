"""Starts workers in each way. Each waits until the file `done` exists, which its test makes once it has seen them."""

import multiprocessing
import os
import sys
import time
import types


def wait_until_done(*_):
    while not os.path.exists("done"):
        time.sleep(0.01)


def load_data():
    """Leaves what PyTorch's workers do."""

    class WorkerInfo:
        __slots__ = ("dataset", "id")

    module = sys.modules["torch.utils.data._utils.worker"] = types.ModuleType("worker")
    module._worker_info = WorkerInfo()
    module._worker_info.dataset, module._worker_info.id = None, 7
    wait_until_done()


def run_tests():
    """Leaves what pytest-xdist's workers do."""
    module = sys.modules["execnet.gateway_base"] = types.ModuleType("gateway_base")
    module.os = os
    os.environ["PYTEST_XDIST_WORKER"] = "gw3"
    wait_until_done()


if __name__ == "__main__":
    if os.fork() == 0:
        run_tests()
        os._exit(0)
    loader = multiprocessing.get_context("fork").Process(target=load_data)
    loader.start()
    pools = [multiprocessing.get_context(method).Pool(1) for method in ("fork", "spawn", "forkserver")]
    for result in [pool.map_async(wait_until_done, [0]) for pool in pools]:
        result.wait()
    for pool in pools:
        pool.terminate()
    loader.join()
