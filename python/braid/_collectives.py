"""Collectives on NumPy arrays, and on anything with the buffer protocol or DLPack.

The forms that end in an underscore work in place, without a copy. A list of arrays makes one grouped operation,
except in push_pull and alltoall.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from . import _arrays, _operations
from ._arrays import Array, ArrayLike, address
from ._basics import Average, ProcessSet, global_process_set
from ._operations import Handle, Output
from ._signals import root_in
from ._terms import ALLGATHER, ALLREDUCE, ALLTOALL, BROADCAST, PUSH_PULL, REDUCESCATTER, ReduceOp, operation

if TYPE_CHECKING:
    from typing_extensions import Unpack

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
    "push_pull",
    "push_pull_",
    "push_pull_async",
    "push_pull_async_",
    "reducescatter",
    "reducescatter_async",
]

_LISTS = (list, tuple)


class Options(TypedDict, total=False):
    """As in docs/collectives.md. All ranks give the same, but for the priority."""

    name: str | None
    process_set: ProcessSet
    priority: int
    version: int


class ReduceOptions(Options, total=False):
    """`compression` names a codec, for a sum or an average of float32."""

    prescale_factor: float
    postscale_factor: float
    compression: str | None


def _copy(source: ArrayLike, what: str) -> Array:
    return _arrays.view(source, what).copy()


def _start(kind: int, source: ArrayLike, take: Callable[[ArrayLike, str], Array], background: bool, terms: dict[str, Any]) -> Handle[Any]:
    name, process_set = terms.pop("name", None), terms.pop("process_set", global_process_set)
    group, what = process_set.group(), "the array" if name is None else f"the array {name!r}"
    if grouped := isinstance(source, _LISTS):
        arrays = [take(item, what) for item in source]
        if len(found := {_arrays.name_of(array.dtype) for array in arrays}) != 1:
            raise TypeError(f"a list of arrays has the dtypes {sorted(found)}; want one or more arrays of one dtype")
        first, tensors = arrays[0], [(address(array), array.shape) for array in arrays]
    else:
        first = take(source, what)
        arrays, tensors = [first], [(address(first), first.shape)]
    # Booleans are moved, but not combined.
    element = _arrays.TYPES["uint8"] if "op" not in terms and first.dtype.kind == "b" else _arrays.type_of(first.dtype, what)
    described = operation(kind, element, background, **terms)

    def finish(outputs: list[Output]) -> Any:
        results = [out.data.view(first.dtype).reshape(out.shape) for out in outputs] if outputs else arrays
        if kind == ALLTOALL:
            return results[0], np.array(outputs[0].rows)
        return results if grouped else results[0]

    return _operations.start(group, described, name, tensors, arrays, finish)


def allreduce(array: ArrayLike, op: ReduceOp = Average, **options: Unpack[ReduceOptions]) -> Any:
    """Returns every rank's array combined, value by value."""
    return _start(ALLREDUCE, array, _copy, False, {"op": op, **options}).wait()


def allreduce_(array: ArrayLike, op: ReduceOp = Average, **options: Unpack[ReduceOptions]) -> Any:
    """Is allreduce in place."""
    return _start(ALLREDUCE, array, _arrays.writable, False, {"op": op, **options}).wait()


def allreduce_async(array: ArrayLike, op: ReduceOp = Average, **options: Unpack[ReduceOptions]) -> Handle[Any]:
    """Starts an allreduce."""
    return _start(ALLREDUCE, array, _copy, True, {"op": op, **options})


def allreduce_async_(array: ArrayLike, op: ReduceOp = Average, **options: Unpack[ReduceOptions]) -> Handle[Any]:
    """Starts an allreduce in place."""
    return _start(ALLREDUCE, array, _arrays.writable, True, {"op": op, **options})


def push_pull(array: ArrayLike, op: ReduceOp = Average, **options: Unpack[ReduceOptions]) -> Any:
    """Is an allreduce of one array, whose Sum or Average is made on the cluster's shards if it has any."""
    return _start(PUSH_PULL, array, _copy, False, {"op": op, **options}).wait()


def push_pull_(array: ArrayLike, op: ReduceOp = Average, **options: Unpack[ReduceOptions]) -> Any:
    """Is push_pull in place."""
    return _start(PUSH_PULL, array, _arrays.writable, False, {"op": op, **options}).wait()


def push_pull_async(array: ArrayLike, op: ReduceOp = Average, **options: Unpack[ReduceOptions]) -> Handle[Any]:
    """Starts a push_pull."""
    return _start(PUSH_PULL, array, _copy, True, {"op": op, **options})


def push_pull_async_(array: ArrayLike, op: ReduceOp = Average, **options: Unpack[ReduceOptions]) -> Handle[Any]:
    """Starts a push_pull in place."""
    return _start(PUSH_PULL, array, _arrays.writable, True, {"op": op, **options})


def reducescatter(array: ArrayLike, op: ReduceOp = Average, **options: Unpack[ReduceOptions]) -> Any:
    """Returns this rank's rows of a reduction. The first ranks get those that are left over."""
    return _start(REDUCESCATTER, array, _arrays.readable, False, {"op": op, **options}).wait()


def reducescatter_async(array: ArrayLike, op: ReduceOp = Average, **options: Unpack[ReduceOptions]) -> Handle[Any]:
    """Starts a reducescatter."""
    return _start(REDUCESCATTER, array, _arrays.readable, True, {"op": op, **options})


def allgather(array: ArrayLike, **options: Unpack[Options]) -> Any:
    """Returns every rank's rows, in rank order. Their numbers may differ."""
    return _start(ALLGATHER, array, _arrays.readable, False, {**options}).wait()


def allgather_async(array: ArrayLike, **options: Unpack[Options]) -> Handle[Any]:
    """Starts an allgather."""
    return _start(ALLGATHER, array, _arrays.readable, True, {**options})


def alltoall(array: ArrayLike, splits: Sequence[int] | None = None, **options: Unpack[Options]) -> Any:
    """Sends splits[r] rows to each rank r, by default as many to each. Returns what came, and how many from each."""
    return alltoall_async(array, splits, **options).wait()


def alltoall_async(array: ArrayLike, splits: Sequence[int] | None = None, **options: Unpack[Options]) -> Handle[Any]:
    """Starts an alltoall."""
    return _start(ALLTOALL, array, _arrays.readable, True, {"splits": None if splits is None else tuple(splits), **options})


def _root(root_rank: int, options: Options) -> int:
    return root_in(options.get("process_set", global_process_set), root_rank)


def broadcast(array: ArrayLike, root_rank: int = 0, **options: Unpack[Options]) -> Any:
    """Returns the root's array."""
    return _start(BROADCAST, array, _copy, False, dict(root=_root(root_rank, options), **options)).wait()


def broadcast_(array: ArrayLike, root_rank: int = 0, **options: Unpack[Options]) -> Any:
    """Is broadcast in place."""
    return _start(BROADCAST, array, _arrays.writable, False, dict(root=_root(root_rank, options), **options)).wait()


def broadcast_async(array: ArrayLike, root_rank: int = 0, **options: Unpack[Options]) -> Handle[Any]:
    """Starts a broadcast."""
    return _start(BROADCAST, array, _copy, True, dict(root=_root(root_rank, options), **options))


def broadcast_async_(array: ArrayLike, root_rank: int = 0, **options: Unpack[Options]) -> Handle[Any]:
    """Starts a broadcast in place."""
    return _start(BROADCAST, array, _arrays.writable, True, dict(root=_root(root_rank, options), **options))
