"""Horovod's and BytePS's collectives on tensors. See docs/pytorch.md.

The plain forms have gradients. Those that end in an underscore work in place, and the _async forms return a handle for synchronize.
"""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._basics import Average, ProcessSet, Sum, global_process_set
from .._operations import Handle
from .._signals import root_in
from .._terms import ALLGATHER, ALLREDUCE, ALLTOALL, BROADCAST, PUSH_PULL, REDUCESCATTER, ReduceOp, UnsupportedError, choose
from ..errors import InvalidError
from . import _autograd, _issue
from ._compression import Compression, Compressor
from ._tensors import label

__all__ = [
    "allgather",
    "allgather_async",
    "allreduce",
    "allreduce_",
    "allreduce_async",
    "allreduce_async_",
    "alltoall",
    "alltoall_async",
    "broadcast",
    "broadcast_",
    "broadcast_async",
    "broadcast_async_",
    "declare",
    "grouped_allgather",
    "grouped_allgather_async",
    "grouped_allreduce",
    "grouped_allreduce_",
    "grouped_allreduce_async",
    "grouped_allreduce_async_",
    "grouped_reducescatter",
    "grouped_reducescatter_async",
    "push_pull",
    "push_pull_",
    "push_pull_async",
    "push_pull_async_",
    "push_pull_async_inplace",
    "push_pull_inplace",
    "reducescatter",
    "reducescatter_async",
    "sparse_allreduce_async",
]


def _reduction(average: bool | None, op: ReduceOp | None, prescale: float, postscale: float) -> dict[str, Any]:
    return {"op": choose(op, average), "prescale_factor": float(prescale), "postscale_factor": float(postscale)}


def _from(root_rank: int, process_set: ProcessSet) -> dict[str, Any]:
    return {"root": root_in(process_set, operator.index(root_rank))}


def _pushing(average: bool | None, is_average: bool | None, version: int, priority: int) -> dict[str, Any]:
    if type(average) is int:  # which some lists of BytePS's arguments have as the version
        raise UnsupportedError(f"the second argument is average, and got {average}; pass a bool, and version= by keyword")
    if average is None:
        average = is_average
    elif is_average is not None:
        raise InvalidError("got both average and is_average, which mean the same; pass only one")
    return {"op": choose(None, average), "version": operator.index(version), "priority": operator.index(priority)}


def _split(tensor: Tensor, splits: Tensor | Sequence[int] | None, name: str | None) -> tuple[Tensor, tuple[int, ...] | None]:
    """Returns the rows that are to be sent, and how many go to each rank."""
    if splits is None:
        return tensor, None
    try:
        counts = tuple(map(operator.index, splits.tolist() if isinstance(splits, Tensor) else splits))
    except TypeError:
        raise UnsupportedError(f"the splits of {label(name)} are {splits!r}; want an integer for each rank") from None
    if counts and isinstance(tensor, Tensor) and tensor.dim() and 0 <= sum(counts) < len(tensor):
        tensor = tensor[: sum(counts)]
    return tensor, counts or None


def allreduce(
    tensor: Tensor,
    average: bool | None = None,
    name: str | None = None,
    compression: Compressor = Compression.none,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> Tensor:
    """Returns every rank's tensor combined, value by value. The default is the Average."""
    terms = _reduction(average, op, prescale_factor, postscale_factor)
    return _autograd.one(ALLREDUCE, tensor, name, process_set, terms, compression)


def allreduce_async(
    tensor: Tensor,
    average: bool | None = None,
    name: str | None = None,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> Handle[Tensor]:
    """Starts an allreduce."""
    terms = _reduction(average, op, prescale_factor, postscale_factor)
    return _issue.one(ALLREDUCE, tensor, name, process_set, terms, in_place=False, background=True)


def allreduce_(
    tensor: Tensor,
    average: bool | None = None,
    name: str | None = None,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> Tensor:
    """Is allreduce in place."""
    terms = _reduction(average, op, prescale_factor, postscale_factor)
    _issue.one(ALLREDUCE, tensor, name, process_set, terms, in_place=True, background=False).wait()
    return tensor


def allreduce_async_(
    tensor: Tensor,
    average: bool | None = None,
    name: str | None = None,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> Handle[Tensor]:
    """Starts an allreduce in place."""
    terms = _reduction(average, op, prescale_factor, postscale_factor)
    return _issue.one(ALLREDUCE, tensor, name, process_set, terms, in_place=True, background=True)


def grouped_allreduce(
    tensors: Sequence[Tensor],
    average: bool | None = None,
    name: str | None = None,
    compression: Compressor = Compression.none,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> list[Tensor]:
    """Is allreduce of each tensor, as one operation."""
    terms = _reduction(average, op, prescale_factor, postscale_factor)
    return _autograd.many(ALLREDUCE, tensors, name, process_set, terms, compression)


def grouped_allreduce_async(
    tensors: Sequence[Tensor],
    average: bool | None = None,
    name: str | None = None,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> Handle[list[Tensor]]:
    """Starts a grouped allreduce."""
    terms = _reduction(average, op, prescale_factor, postscale_factor)
    return _issue.many(ALLREDUCE, tensors, name, process_set, terms, in_place=False, background=True)


def grouped_allreduce_(
    tensors: Sequence[Tensor],
    average: bool | None = None,
    name: str | None = None,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> list[Tensor]:
    """Is grouped_allreduce in place."""
    terms = _reduction(average, op, prescale_factor, postscale_factor)
    return _issue.many(ALLREDUCE, tensors, name, process_set, terms, in_place=True, background=False).wait()


def grouped_allreduce_async_(
    tensors: Sequence[Tensor],
    average: bool | None = None,
    name: str | None = None,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> Handle[list[Tensor]]:
    """Starts a grouped allreduce in place."""
    terms = _reduction(average, op, prescale_factor, postscale_factor)
    return _issue.many(ALLREDUCE, tensors, name, process_set, terms, in_place=True, background=True)


def sparse_allreduce_async(
    tensor: Tensor, name: str | None, op: ReduceOp, process_set: ProcessSet = global_process_set
) -> _issue.Several[Tensor]:
    """Starts the Sum or Average of sparse COO tensors. Call the handle, or synchronize it, for the uncoalesced result."""
    if not isinstance(tensor, Tensor) or not tensor.is_sparse:
        raise UnsupportedError(f"{label(name)} is not a sparse COO tensor; call to_sparse(), or use allreduce_async")
    if op is not Sum and op is not Average:
        raise InvalidError(f"{label(name)} is sparse, and the op is {op!r}; want Sum or Average")
    tensor, size = tensor.detach(), process_set.group().size

    def combine(gathered: list[Tensor]) -> Tensor:
        values, indices, _ = gathered
        return torch.sparse_coo_tensor(indices.t(), values / size if op is Average else values, tensor.shape, check_invariants=False)

    # The last has no rows. It makes a mismatch of shapes that differ, whose indices could be out of bounds.
    parts = [tensor._values(), tensor._indices().t(), torch.empty((0, *tensor.shape), dtype=torch.int64, device="cpu")]
    return _issue.Several([grouped_allgather_async(parts, name, process_set)], combine)


def allgather(tensor: Tensor, name: str | None = None, process_set: ProcessSet = global_process_set) -> Tensor:
    """Returns every rank's rows, in rank order. Their numbers may differ."""
    return _autograd.one(ALLGATHER, tensor, name, process_set, {})


def allgather_async(tensor: Tensor, name: str | None = None, process_set: ProcessSet = global_process_set) -> Handle[Tensor]:
    """Starts an allgather."""
    return _issue.one(ALLGATHER, tensor, name, process_set, {}, in_place=False, background=True)


def grouped_allgather(tensors: Sequence[Tensor], name: str | None = None, process_set: ProcessSet = global_process_set) -> list[Tensor]:
    """Is allgather of each tensor, as one operation."""
    return _autograd.many(ALLGATHER, tensors, name, process_set, {})


def grouped_allgather_async(
    tensors: Sequence[Tensor], name: str | None = None, process_set: ProcessSet = global_process_set
) -> Handle[list[Tensor]]:
    """Starts a grouped allgather."""
    return _issue.many(ALLGATHER, tensors, name, process_set, {}, in_place=False, background=True)


def broadcast(tensor: Tensor, root_rank: int, name: str | None = None, process_set: ProcessSet = global_process_set) -> Tensor:
    """Returns the root's tensor. The root is numbered as in the whole group."""
    return _autograd.one(BROADCAST, tensor, name, process_set, _from(root_rank, process_set))


def broadcast_async(
    tensor: Tensor, root_rank: int, name: str | None = None, process_set: ProcessSet = global_process_set
) -> Handle[Tensor]:
    """Starts a broadcast."""
    return _issue.one(BROADCAST, tensor, name, process_set, _from(root_rank, process_set), in_place=False, background=True)


def broadcast_(tensor: Tensor, root_rank: int, name: str | None = None, process_set: ProcessSet = global_process_set) -> Tensor:
    """Is broadcast in place."""
    _issue.one(BROADCAST, tensor, name, process_set, _from(root_rank, process_set), in_place=True, background=False).wait()
    return tensor


def broadcast_async_(
    tensor: Tensor, root_rank: int, name: str | None = None, process_set: ProcessSet = global_process_set
) -> Handle[Tensor]:
    """Starts a broadcast in place."""
    return _issue.one(BROADCAST, tensor, name, process_set, _from(root_rank, process_set), in_place=True, background=True)


def alltoall(
    tensor: Tensor, splits: Tensor | Sequence[int] | None = None, name: str | None = None, process_set: ProcessSet = global_process_set
) -> Any:
    """Sends splits[r] rows to each rank r, by default as many to each. Returns what came and, given splits, how many from each."""
    output, rows = _autograd.alltoall(*_split(tensor, splits, name), name, process_set)
    return output if splits is None else (output, rows)


def alltoall_async(
    tensor: Tensor, splits: Tensor | Sequence[int] | None = None, name: str | None = None, process_set: ProcessSet = global_process_set
) -> Handle[tuple[Tensor, Tensor]]:
    """Starts an alltoall, whose result has the rows from each rank even without splits."""
    tensor, counts = _split(tensor, splits, name)
    return _issue.one(ALLTOALL, tensor, name, process_set, {"splits": counts}, in_place=False, background=True)


def reducescatter(
    tensor: Tensor,
    name: str | None = None,
    compression: Compressor = Compression.none,
    op: ReduceOp = Average,
    process_set: ProcessSet = global_process_set,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> Tensor:
    """Returns this rank's rows of a reduction. The first ranks get those that are left over."""
    terms = _reduction(None, op, prescale_factor, postscale_factor)
    return _autograd.one(REDUCESCATTER, tensor, name, process_set, terms, compression)


def reducescatter_async(
    tensor: Tensor,
    name: str | None = None,
    op: ReduceOp = Average,
    process_set: ProcessSet = global_process_set,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> Handle[Tensor]:
    """Starts a reducescatter."""
    terms = _reduction(None, op, prescale_factor, postscale_factor)
    return _issue.one(REDUCESCATTER, tensor, name, process_set, terms, in_place=False, background=True)


def grouped_reducescatter(
    tensors: Sequence[Tensor],
    name: str | None = None,
    compression: Compressor = Compression.none,
    op: ReduceOp = Average,
    process_set: ProcessSet = global_process_set,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> list[Tensor]:
    """Is reducescatter of each tensor, as one operation."""
    terms = _reduction(None, op, prescale_factor, postscale_factor)
    return _autograd.many(REDUCESCATTER, tensors, name, process_set, terms, compression)


def grouped_reducescatter_async(
    tensors: Sequence[Tensor],
    name: str | None = None,
    op: ReduceOp = Average,
    process_set: ProcessSet = global_process_set,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> Handle[list[Tensor]]:
    """Starts a grouped reducescatter."""
    terms = _reduction(None, op, prescale_factor, postscale_factor)
    return _issue.many(REDUCESCATTER, tensors, name, process_set, terms, in_place=False, background=True)


def push_pull(
    tensor: Tensor,
    average: bool | None = None,
    name: str | None = None,
    version: int = 0,
    priority: int = 0,
    compression: Compressor = Compression.none,
    *,
    is_average: bool | None = None,
) -> Tensor:
    """Returns the ranks' average, or else their sum, which is made on the cluster's shards if it has any."""
    terms = _pushing(average, is_average, version, priority)
    return _autograd.one(PUSH_PULL, tensor, name, global_process_set, terms, compression)


def push_pull_async(
    tensor: Tensor,
    average: bool | None = None,
    name: str | None = None,
    version: int = 0,
    priority: int = 0,
    *,
    is_average: bool | None = None,
) -> Handle[Tensor]:
    """Starts a push_pull."""
    terms = _pushing(average, is_average, version, priority)
    return _issue.one(PUSH_PULL, tensor, name, global_process_set, terms, in_place=False, background=True)


def push_pull_inplace(
    tensor: Tensor,
    average: bool | None = None,
    name: str | None = None,
    version: int = 0,
    priority: int = 0,
    *,
    is_average: bool | None = None,
) -> Tensor:
    """Is push_pull in place."""
    terms = _pushing(average, is_average, version, priority)
    _issue.one(PUSH_PULL, tensor, name, global_process_set, terms, in_place=True, background=False).wait()
    return tensor


def push_pull_async_inplace(
    tensor: Tensor,
    average: bool | None = None,
    name: str | None = None,
    version: int = 0,
    priority: int = 0,
    *,
    is_average: bool | None = None,
) -> Handle[Tensor]:
    """Starts a push_pull in place."""
    terms = _pushing(average, is_average, version, priority)
    return _issue.one(PUSH_PULL, tensor, name, global_process_set, terms, in_place=True, background=True)


push_pull_, push_pull_async_ = push_pull_inplace, push_pull_async_inplace


def declare(name: str) -> int:  # noqa: ARG001
    """Returns 0. BytePS needs names declared in one order on all ranks, and braid matches them as they come."""
    return 0
