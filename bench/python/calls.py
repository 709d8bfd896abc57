"""Times small calls on two ranks. bench/internal/ranks runs it, and makes the same calls from Go."""

import gc
import os
import statistics
import sys
import timeit
from collections.abc import Callable

import numpy as np
import torch

import braid
import braid.torch as hvd

BATCHES = 10


def time_each(*calls: Callable[[], object]) -> None:
    count = int(sys.argv[1])
    for call in calls:
        batches = timeit.repeat(call, setup=gc.enable, number=count // BATCHES, repeat=BATCHES)
        if braid.rank() == 0:
            print("=", statistics.median(batches) * BATCHES / count)


def main() -> None:
    braid.init()
    array, tensor, ids = np.zeros(1024, np.float32), torch.zeros(1024), np.arange(64)
    rows = array.reshape(64, 16)
    time_each(
        lambda: braid.allreduce_(array, braid.Sum, name="grad"),
        lambda: hvd.allreduce_(tensor, op=hvd.Sum, name="grad"),
        lambda: hvd.synchronize(hvd.allreduce_async_(tensor, op=hvd.Sum, name="grad")),
    )
    if braid.rank() > 0:
        return
    del os.environ["BRAID_SEEDS"], os.environ["BRAID_SIZE"]
    c = braid.Communicator(logger="warn")
    w, table = c.dense("w", array, braid.optim.SGD(1)), c.table("t", 16, braid.optim.SGD(1))
    with c:
        time_each(
            lambda: w.pull(array),
            lambda: w.push(array),
            lambda: w.push_pull(array, array),
            lambda: table.pull(ids, rows),
            lambda: table.push(ids, rows),
            c.step,
        )


if __name__ == "__main__":
    main()
