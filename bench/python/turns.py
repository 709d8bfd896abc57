"""What the parameter servers' scripts share: the work, its checks, and the orders of bench/internal/shards.

The work is that of internal/gauge: values start at zero, SGD has a rate of 1, and gradients are powers of two, so sums are exact.
"""

import abc
import atexit
import os
import signal
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

DIM, BATCH_IDS, ROWS = 16, 4096, 1_000_000
EXACT = 1 << 24
ROW_GRAD = (2.0 ** np.arange(DIM)).astype(np.float32)


class Work(abc.ABC):
    steps = 0  # that have ended

    def prepare(self) -> None:  # noqa: B027
        """Comes before each step, and is not timed."""

    @abc.abstractmethod
    def step(self) -> None: ...

    @abc.abstractmethod
    def check(self) -> None:
        """Raises unless the results show every step once."""

    def timed_step(self) -> float:
        self.prepare()
        began = time.perf_counter()
        self.step()
        took = time.perf_counter() - began
        self.steps += 1
        return took

    def turn(self, seconds: float) -> float:
        """Returns the mean time of a step, after one that warms the caches."""
        self.timed_step()
        times: list[float] = []
        end = time.perf_counter() + seconds
        while len(times) < 2 or time.perf_counter() < end:
            times.append(self.timed_step())
        return statistics.fmean(times)


def pieces(grad: NDArray[np.float32], way: str) -> list[NDArray[np.float32]]:
    """Cuts a gradient if the way is "pieces of N KB". Pieces overlap their sending with the server's work."""
    size = int(way.split()[2]) * 256 if way.startswith("pieces") else len(grad)
    return [grad[at : at + size] for at in range(0, len(grad), size)]


def dense_grad(size: str) -> NDArray[np.float32]:
    return np.resize(ROW_GRAD[:7], int(size) // 4)


def check_dense(values: NDArray[Any], grad: NDArray[Any], pushes: int) -> None:
    if not np.array_equal(values, -pushes * grad):
        raise ValueError(f"after {pushes} pushes, the dense values begin {values[:7]}")


def read_batches(path: str) -> NDArray[np.int64]:
    return np.fromfile(path, "<i8").reshape(-1, BATCH_IDS)


def check_rows(rows: NDArray[Any], ids: NDArray[Any], batches: NDArray[np.int64], pushes: int) -> None:
    """Checks the rows of ids, as read after so many batches."""
    passes, rest = divmod(pushes, len(batches))
    counts = (passes * np.bincount(batches.ravel(), minlength=ROWS) + np.bincount(batches[:rest].ravel(), minlength=ROWS))[ids]
    countable = counts <= EXACT
    if not np.array_equal(rows[countable], -counts[countable, None].astype(np.float32) * ROW_GRAD):
        raise ValueError(f"after {pushes} pushes, the rows begin {rows[0]}")


def obey(version: str, kinds: dict[str, Callable[[str, str], Work]]) -> None:
    """Answers a kind, its argument, a way and seconds, between tabs, with the time of a step in such a turn.

    "end" has it check and forget all work. This process must lead a group, which has its servers and ends with it.
    """
    atexit.register(os.killpg, os.getpid(), signal.SIGKILL)
    print("=", version, flush=True)
    works: dict[tuple[str, ...], Work] = {}
    for line in sys.stdin:
        if line.strip() == "end":
            for work in works.values():
                work.check()
            print("=", len(works), flush=True)
            works.clear()
            continue
        kind, argument, way, seconds = line.rstrip("\n").split("\t")
        if (kind, argument, way) not in works:
            works[kind, argument, way] = kinds[kind](argument, way)
        print("=", works[kind, argument, way].turn(float(seconds)), flush=True)
