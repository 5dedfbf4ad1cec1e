"""GPU programs for tests/gpu/run. The argument names one.

What they do in `measured()` is in an NVTX range of that name. With ORACLE set, torch.profiler also watches it, and
its counts are added to that file as a line of JSON.
"""

import collections
import contextlib
import glob
import gzip
import json
import multiprocessing
import os
import signal
import sys
import time

STEPS = 50


@contextlib.contextmanager
def measured():
    import torch

    has_oracle = "ORACLE" in os.environ
    activities = [torch.profiler.ProfilerActivity.CUDA]
    watcher = torch.profiler.profile(activities=activities) if has_oracle else contextlib.nullcontext()
    with watcher as profile, torch.cuda.nvtx.range("measured"):
        yield
        torch.cuda.synchronize()
    if has_oracle:
        events = [it for it in profile.events() if it.device_type == torch.autograd.DeviceType.CUDA]
        assert all(0 <= it.time_range.start < it.time_range.end < 100e6 for it in events), "its clock is wrong"
        counts = collections.Counter(it.name.split()[0] if it.name.startswith("Mem") else it.name for it in events)
        with open(os.environ["ORACLE"], "a") as file:
            file.write(json.dumps(counts) + "\n")


def train():
    import torch

    data = torch.utils.data.TensorDataset(torch.ones(STEPS * 8, 64))
    with measured():
        model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1)).cuda()
        optimiser = torch.optim.SGD(model.parameters(), lr=1e-4)
        for (batch,) in torch.utils.data.DataLoader(data, batch_size=8, num_workers=2, multiprocessing_context="fork"):
            with torch.cuda.nvtx.range("step"):
                optimiser.zero_grad()
                loss = model(batch.cuda()).sum()
                loss.backward()
                optimiser.step()
                loss.item()


def train_in_clean_environment():
    for name in [name for name in os.environ if "INJECTION" in name]:
        del os.environ[name]
    train()


def workers():
    plan = [("spawn", train), ("fork", train), ("forkserver", train), ("fork", train_in_clean_environment)]
    processes = [multiprocessing.get_context(method).Process(target=target) for method, target in plan]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
        assert process.exitcode == 0


def graph():
    import torch

    x, replay = torch.ones(1024, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(replay):
        x.sin().cos().mul(2)
    with measured():
        for _ in range(STEPS):
            replay.replay()


def compiled():
    import torch

    function, x = torch.compile(lambda x: (x.sin() + x.cos()).relu()), torch.ones(1024, device="cuda")
    function(x)
    with measured():
        for _ in range(STEPS):
            function(x)


def profiler_midway():
    import torch

    x = torch.ones(1024, device="cuda")
    for _ in range(STEPS):
        x.cos_()
    torch.cuda.synchronize()
    for _ in range(2):
        with measured():
            for _ in range(STEPS):
                x.sin_()


def with_cupy():
    import cupy
    import numpy

    double = cupy.ElementwiseKernel("float32 x", "float32 y", "y = 2 * x", "doubling")
    for _ in range(STEPS):
        double(cupy.asarray(numpy.ones(777, "float32"))).get()


def with_jax():
    import jax
    import numpy

    function = jax.jit(jax.numpy.sin)
    for _ in range(STEPS):
        numpy.asarray(function(jax.device_put(numpy.ones(777, "float32"))))


def jax_profiler():
    import jax

    x = jax.numpy.ones(777)
    jax.numpy.sin(x).block_until_ready()
    with jax.profiler.trace("jax-profile", create_perfetto_trace=True):
        for _ in range(STEPS):
            jax.numpy.sin(x).block_until_ready()
    with gzip.open(max(glob.glob("jax-profile/**/perfetto_trace.json.gz", recursive=True))) as file:
        events = json.load(file)["traceEvents"]
    print(sum("kernel_details" in event.get("args", {}) and 0 <= event["ts"] < 100e6 for event in events))


def launch_and_wait(done):
    import torch

    x = torch.ones(1024, device="cuda")
    with measured():
        for _ in range(1000):
            x.sin_()
    done.send(None)
    signal.pause()


def signalled():
    for number, delay in [(signal.SIGTERM, 0), (signal.SIGKILL, 0.1)]:
        ours, theirs = multiprocessing.Pipe()
        worker = multiprocessing.get_context("fork").Process(target=launch_and_wait, args=(theirs,))
        worker.start()
        ours.recv()
        time.sleep(delay)
        os.kill(worker.pid, number)
        worker.join()
        assert worker.exitcode == -number


def serve(launch):
    """Launches as many kernels as each line of stdin asks for, and answers with its pid without waiting for them."""
    launch()
    print(os.getpid(), flush=True)
    for line in sys.stdin:
        for _ in range(int(line)):
            launch()
        print(os.getpid(), flush=True)


def serve_torch():
    import torch

    x = torch.ones(1024, device="cuda")

    def launch():
        with torch.cuda.nvtx.range("step"):
            x.sin_()

    serve(launch)


def serve_cupy():
    import cupy

    x = cupy.ones(1024, dtype="float32")
    serve(lambda: cupy.cos(x, out=x))


def allocates():
    import torch

    matrix = torch.ones(8192, 8192, device="cuda")
    for _ in range(STEPS):
        matrix @ matrix
    torch.cuda.synchronize()
    print(torch.cuda.max_memory_reserved())


def resnet():
    import torch
    import torchvision

    model = torchvision.models.resnet50(num_classes=10).cuda()
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-3)
    images, labels = torch.rand(64, 3, 128, 128, device="cuda"), torch.zeros(64, dtype=torch.long, device="cuda")

    def ten_steps():
        for _ in range(10):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimiser.step()
        torch.cuda.synchronize()

    serve(ten_steps)


def in_windows():
    import torch

    x = torch.ones(1024, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x.cos_()
    for _ in range(3):
        for _ in range(1000):
            x.tan_()
        torch.cuda.profiler.start()
        with torch.cuda.nvtx.range("window"):
            graph.replay()
            # The window closes with this still running, and the rest queued behind it.
            torch.cuda._sleep(200_000_000)
            for _ in range(STEPS):
                x.sin_()
        torch.cuda.profiler.stop()
    torch.cuda.synchronize()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
