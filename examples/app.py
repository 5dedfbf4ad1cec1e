"""A pool of four workers, one of them slow. Nothing here knows of forkline: the ranges are plain NVTX."""

import multiprocessing
import os
import time

import nvtx  # type: ignore[import-untyped]

WORKERS = 4
SLOW_RANK = 2
BATCHES = 24


def take_rank(ranks: "multiprocessing.SimpleQueue[int]") -> None:
    os.environ["RANK"] = str(ranks.get())


def process(batch: int) -> int:
    with nvtx.annotate("batch", payload=batch):
        with nvtx.annotate("load", color="orange"):
            time.sleep(0.15 if os.environ["RANK"] == str(SLOW_RANK) else 0.02)
        with nvtx.annotate("compute", color="green"):
            return sum(number * batch % 7 for number in range(50_000))


def main() -> None:
    ranks: multiprocessing.SimpleQueue[int] = multiprocessing.SimpleQueue()
    for rank in range(WORKERS):
        ranks.put(rank)
    with nvtx.annotate("job"), multiprocessing.Pool(WORKERS, take_rank, [ranks]) as pool:
        total = sum(pool.imap_unordered(process, range(BATCHES)))
        pool.close()
        pool.join()
    print(f"{BATCHES} batches add up to {total}")


if __name__ == "__main__":
    main()
