"""Sums ResNet-50's gradients over two ranks, by braid and Gloo in turns, or by Horovod. Usage: gradients.py braid|horovod TURNS"""

import importlib
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

BUCKET_VALUES = 25 * 2**20 // 4  # DistributedDataParallel's default


def resnet50_shapes() -> Iterator[tuple[int, ...]]:
    def layer(inputs: int, outputs: int, kernel: int) -> list[tuple[int, ...]]:
        return [(outputs, inputs, kernel, kernel), (outputs,), (outputs,)]

    yield from layer(3, 64, 7)
    inputs = 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            yield from layer(inputs, width, 1) + layer(width, width, 3) + layer(width, 4 * width, 1)
            if block == 0:
                yield from layer(inputs, 4 * width, 1)
            inputs = 4 * width
    yield from ((1000, 2048), (1000,))


def buckets(grads: list[Tensor]) -> list[list[Tensor]]:
    found: list[list[Tensor]] = [[]]
    for grad in grads:
        if sum(map(torch.numel, found[-1])) >= BUCKET_VALUES:
            found.append([])
        found[-1].append(grad)
    return found


def gloo_ways(grads: list[Tensor]) -> list[Callable[[], None]]:
    parts = buckets(grads)
    flats = [torch.empty(sum(map(torch.numel, part))) for part in parts]

    def wait(works: list[Any]) -> None:
        for work in works:
            work.wait()

    def gloo_each() -> None:
        wait([dist.all_reduce(grad, async_op=True) for grad in grads])

    def gloo_grouped() -> None:
        wait([dist.all_reduce_coalesced(part, async_op=True) for part in parts])

    def gloo_buckets() -> None:
        works: list[Any] = [
            dist.all_reduce(torch.cat([grad.view(-1) for grad in part], out=flat), async_op=True)
            for part, flat in zip(parts, flats, strict=True)
        ]
        for work, part, flat in zip(works, parts, flats, strict=True):
            work.wait()
            for grad, summed in zip(part, flat.split([grad.numel() for grad in part]), strict=True):  # type: ignore[no-untyped-call]
                grad.view(-1).copy_(summed)

    return [gloo_each, gloo_grouped, gloo_buckets]


def horovod_ways(hvd: Any, grads: list[Tensor]) -> list[Callable[[], None]]:
    def each() -> None:  # as DistributedOptimizer does
        for handle in [hvd.allreduce_async_(grad, op=hvd.Sum, name=f"grad {i}") for i, grad in enumerate(grads)]:
            hvd.synchronize(handle)

    def grouped() -> None:
        hvd.grouped_allreduce_(grads, op=hvd.Sum, name="all")

    return [each, grouped]


def take_turns(hvd: Any, grads: list[Tensor], ways: list[Callable[[], None]], turns: int) -> None:
    for turn in range(-2, turns):  # two warm up
        for exchange in ways:
            for i, grad in enumerate(grads):
                grad.fill_(i * (1 + hvd.rank()))
            hvd.barrier()
            began = time.perf_counter()
            exchange()
            taken = max(hvd.allgather_object(time.perf_counter() - began))
            if not all(grad.min() == grad.max() == 3 * i for i, grad in enumerate(grads)):
                sys.exit(f"{exchange.__name__} gave a wrong sum")
            if turn >= 0 and hvd.rank() == 0:
                print("=", taken)


def main(library: str, turns: int) -> None:
    warnings.simplefilter("ignore")
    hvd = importlib.import_module(f"{library}.torch")
    hvd.init()
    grads = [torch.empty(shape) for shape in resnet50_shapes()][::-1]
    assert (len(grads), sum(map(torch.numel, grads))) == (161, 25_557_032)
    if library == "horovod":
        take_turns(hvd, grads, horovod_ways(hvd, grads), turns)
        return
    with tempfile.TemporaryDirectory() as folder:
        dist.init_process_group("gloo", f"file://{hvd.broadcast_object(folder)}/store", rank=hvd.rank(), world_size=hvd.size())
        take_turns(hvd, grads, horovod_ways(hvd, grads) + gloo_ways(grads), turns)
        dist.destroy_process_group()
        hvd.barrier()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
