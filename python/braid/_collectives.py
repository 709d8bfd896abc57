"""Collectives on NumPy arrays, and on anything with the buffer protocol or DLPack.

The forms that end in an underscore work in place, without a copy. A list of arrays makes one grouped operation,
except in push_pull and alltoall.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from . import _arrays, _operations
from ._arrays import Array, ArrayLike, address
from ._basics import Average, ProcessSet, Sum, global_process_set
from ._operations import ALLGATHER, ALLREDUCE, ALLTOALL, BROADCAST, PUSH_PULL, REDUCESCATTER, Handle, Operation, Output, ReduceOp
from ._signals import root_in
from .errors import InvalidError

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


def choose(op: ReduceOp | None, average: bool | None) -> ReduceOp:
    """Settles Horovod's two ways to name a reduction."""
    if op is not None and average is not None:
        raise InvalidError("got both op and average; pass only op")
    if isinstance(average, ReduceOp | str):  # any of which would be true
        raise TypeError(f"the second argument is average, and got {average!r}; pass op= and name= by keyword")
    return op if op is not None else Average if average is None or average else Sum


def _copy(source: ArrayLike, what: str) -> Array:
    return _arrays.view(source, what).copy()


def _start(
    kind: int,
    source: ArrayLike,
    take: Callable[[ArrayLike, str], Array],
    background: bool,
    /,
    *,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
    **terms: Any,
) -> Handle[Any]:
    group, what = process_set.group(), "the array" if name is None else f"the array {name!r}"
    if grouped := isinstance(source, _LISTS):
        arrays = [take(item, what) for item in source]
        if len(found := {_arrays.name_of(array.dtype) for array in arrays}) != 1:
            raise TypeError(f"a list of arrays has the dtypes {sorted(found)}; want one or more arrays of one dtype")
        first, tensors = arrays[0], [(address(array), array.shape) for array in arrays]
    else:
        first = take(source, what)
        arrays, tensors = [first], [(address(first), first.shape)]
    described = _describe(kind, first.dtype, what, background, **terms)

    def finish(outputs: list[Output]) -> Any:
        results = [out.data.view(first.dtype).reshape(out.shape) for out in outputs] if outputs else arrays
        if kind == ALLTOALL:
            return results[0], np.array(outputs[0].rows)
        return results if grouped else results[0]

    return _operations.start(group, described, name, tensors, arrays, finish)


@functools.lru_cache(4096, typed=True)
def _describe(
    kind: int, dtype: np.dtype[Any], what: str, background: bool, prescale_factor: float = 1, postscale_factor: float = 1, **terms: Any
) -> Operation:
    if unknown := terms.keys() - {"op", "root", "splits", *ReduceOptions.__annotations__}:
        raise TypeError(f"{min(unknown)} is not an option; want op, or one of {', '.join(ReduceOptions.__annotations__)}")
    # Booleans are moved, but not combined.
    element = _arrays.TYPES["uint8"] if dtype.kind == "b" and "op" not in terms else _arrays.type_of(dtype, what)
    return _operations.operation(kind, element, background=background, prescale=prescale_factor, postscale=postscale_factor, **terms)


def allreduce(array: ArrayLike, op: ReduceOp = Average, **options: Unpack[ReduceOptions]) -> Any:
    """Returns every rank's array combined, value by value."""
    return _start(ALLREDUCE, array, _copy, False, op=op, **options).wait()


def allreduce_(array: ArrayLike, op: ReduceOp = Average, **options: Unpack[ReduceOptions]) -> Any:
    """Is allreduce in place."""
    return _start(ALLREDUCE, array, _arrays.writable, False, op=op, **options).wait()


def allreduce_async(array: ArrayLike, op: ReduceOp = Average, **options: Unpack[ReduceOptions]) -> Handle[Any]:
    """Starts an allreduce."""
    return _start(ALLREDUCE, array, _copy, True, op=op, **options)


def allreduce_async_(array: ArrayLike, op: ReduceOp = Average, **options: Unpack[ReduceOptions]) -> Handle[Any]:
    """Starts an allreduce in place."""
    return _start(ALLREDUCE, array, _arrays.writable, True, op=op, **options)


def push_pull(array: ArrayLike, op: ReduceOp = Average, **options: Unpack[ReduceOptions]) -> Any:
    """Is an allreduce of one array, whose Sum or Average is made on the cluster's shards if it has any."""
    return _start(PUSH_PULL, array, _copy, False, op=op, **options).wait()


def push_pull_(array: ArrayLike, op: ReduceOp = Average, **options: Unpack[ReduceOptions]) -> Any:
    """Is push_pull in place."""
    return _start(PUSH_PULL, array, _arrays.writable, False, op=op, **options).wait()


def push_pull_async(array: ArrayLike, op: ReduceOp = Average, **options: Unpack[ReduceOptions]) -> Handle[Any]:
    """Starts a push_pull."""
    return _start(PUSH_PULL, array, _copy, True, op=op, **options)


def push_pull_async_(array: ArrayLike, op: ReduceOp = Average, **options: Unpack[ReduceOptions]) -> Handle[Any]:
    """Starts a push_pull in place."""
    return _start(PUSH_PULL, array, _arrays.writable, True, op=op, **options)


def reducescatter(array: ArrayLike, op: ReduceOp = Average, **options: Unpack[ReduceOptions]) -> Any:
    """Returns this rank's rows of a reduction. The first ranks get those that are left over."""
    return _start(REDUCESCATTER, array, _arrays.readable, False, op=op, **options).wait()


def reducescatter_async(array: ArrayLike, op: ReduceOp = Average, **options: Unpack[ReduceOptions]) -> Handle[Any]:
    """Starts a reducescatter."""
    return _start(REDUCESCATTER, array, _arrays.readable, True, op=op, **options)


def allgather(array: ArrayLike, **options: Unpack[Options]) -> Any:
    """Returns every rank's rows, in rank order. Their numbers may differ."""
    return _start(ALLGATHER, array, _arrays.readable, False, **options).wait()


def allgather_async(array: ArrayLike, **options: Unpack[Options]) -> Handle[Any]:
    """Starts an allgather."""
    return _start(ALLGATHER, array, _arrays.readable, True, **options)


def alltoall(array: ArrayLike, splits: Sequence[int] | None = None, **options: Unpack[Options]) -> Any:
    """Sends splits[r] rows to each rank r, by default as many to each. Returns what came, and how many from each."""
    return alltoall_async(array, splits, **options).wait()


def alltoall_async(array: ArrayLike, splits: Sequence[int] | None = None, **options: Unpack[Options]) -> Handle[Any]:
    """Starts an alltoall."""
    return _start(ALLTOALL, array, _arrays.readable, True, splits=None if splits is None else tuple(splits), **options)


def _root(root_rank: int, options: Options) -> int:
    return root_in(options.get("process_set", global_process_set), root_rank)


def broadcast(array: ArrayLike, root_rank: int = 0, **options: Unpack[Options]) -> Any:
    """Returns the root's array."""
    return _start(BROADCAST, array, _copy, False, root=_root(root_rank, options), **options).wait()


def broadcast_(array: ArrayLike, root_rank: int = 0, **options: Unpack[Options]) -> Any:
    """Is broadcast in place."""
    return _start(BROADCAST, array, _arrays.writable, False, root=_root(root_rank, options), **options).wait()


def broadcast_async(array: ArrayLike, root_rank: int = 0, **options: Unpack[Options]) -> Handle[Any]:
    """Starts a broadcast."""
    return _start(BROADCAST, array, _copy, True, root=_root(root_rank, options), **options)


def broadcast_async_(array: ArrayLike, root_rank: int = 0, **options: Unpack[Options]) -> Handle[Any]:
    """Starts a broadcast in place."""
    return _start(BROADCAST, array, _arrays.writable, True, root=_root(root_rank, options), **options)
