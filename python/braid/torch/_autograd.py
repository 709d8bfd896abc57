"""Blocking collectives with Horovod's gradients, each of which is made of collectives and so has a gradient too."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._basics import Average, ProcessSet, Sum
from .._terms import ALLGATHER, ALLREDUCE, ALLTOALL, BROADCAST, REDUCESCATTER
from . import _issue
from ._compression import Compression, Compressor
from ._tensors import NUMBERS, element


class _Collective(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, run: Callable[[], Sequence[Tensor]], back: Callable[..., Sequence[Tensor]], *_: Tensor) -> tuple[Tensor, ...]:
        ctx.back = back
        return tuple(run())

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *ctx.back(*grads)


_record: Callable[..., tuple[Tensor, ...]] = _Collective.apply


def _tracked(tensor: Tensor) -> bool:
    return getattr(tensor, "requires_grad", False) and torch.is_grad_enabled()


def _backward(name: str | None) -> str | None:
    return None if name is None else f"{name}/grad"


def one(
    kind: int, tensor: Tensor, name: str | None, process_set: ProcessSet, terms: dict[str, Any], compression: Compressor = Compression.none
) -> Tensor:
    if compression is not Compression.none or _tracked(tensor):
        return many(kind, [tensor], name, process_set, terms, compression)[0]
    result: Tensor = _issue.one(kind, tensor, name, process_set, terms, False, False).wait()
    return result


def many(
    kind: int,
    tensors: Sequence[Tensor],
    name: str | None,
    process_set: ProcessSet,
    terms: dict[str, Any],
    compression: Compressor = Compression.none,
) -> list[Tensor]:
    tensors = _issue.listed(tensors)
    if compression is not Compression.none:
        for tensor in tensors:
            element(tensor, name, NUMBERS)
        sent, contexts = zip(*map(compression.compress, tensors), strict=True)
        return list(map(compression.decompress, many(kind, sent, name, process_set, terms), contexts))

    def run() -> list[Tensor]:
        return _issue.many(kind, tensors, name, process_set, terms, False, False).wait()

    if not any(map(_tracked, tensors)):
        return run()
    shapes = [tensor.shape for tensor in tensors]
    return list(_record(run, lambda *grads: _gradients(kind, grads, shapes, _backward(name), process_set, terms), *tensors))


def _gradients(
    kind: int, grads: Sequence[Tensor], shapes: list[torch.Size], name: str | None, process_set: ProcessSet, terms: dict[str, Any]
) -> list[Tensor]:
    group = process_set.group()
    if kind == REDUCESCATTER:
        scale = terms["prescale_factor"] * terms["postscale_factor"] * (group.size if terms["op"] is Sum else 1)
        gathered = many(ALLGATHER, grads, name, process_set, {})
        return [(grad if scale == 1 else grad * scale).reshape(shape) for grad, shape in zip(gathered, shapes, strict=True)]
    if kind not in (ALLGATHER, BROADCAST):
        return many(kind, grads, name, process_set, terms)
    # The gradient of a bool is ignored, but it must be something that can be averaged.
    means = many(ALLREDUCE, [grad.byte() if grad.dtype is torch.bool else grad for grad in grads], name, process_set, {"op": Average})
    if kind == BROADCAST:
        # A product keeps the graph, so that every rank takes part in a second derivative.
        return means if group.rank == terms["root"] else [mean * 0 for mean in means]
    rows = [shape[0] if shape else 1 for shape in shapes]
    # Ranks that have joined leave no row here, so each row says whose it is.
    table = one(ALLGATHER, torch.tensor([[group.rank, *rows]], device="cpu"), name, process_set, {})
    firsts = table[table[:, 0] < group.rank, 1:].sum(0).tolist()
    return [mean.narrow(0, first, count).reshape(shape) for mean, first, count, shape in zip(means, firsts, rows, shapes, strict=True)]


def alltoall(tensor: Tensor, splits: tuple[int, ...] | None, name: str | None, process_set: ProcessSet) -> tuple[Tensor, Tensor]:
    """Returns what came, and how many rows from each rank."""
    received: list[int] = []

    def run() -> tuple[Tensor, Tensor]:
        output, rows = _issue.one(ALLTOALL, tensor, name, process_set, {"splits": splits}, False, False).wait()
        received.extend(rows.tolist())
        return output, rows

    if not _tracked(tensor):
        return run()
    shape = tensor.shape
    output, rows = _record(run, lambda grad, _: [alltoall(grad, tuple(received), _backward(name), process_set)[0].reshape(shape)], tensor)
    return output, rows
