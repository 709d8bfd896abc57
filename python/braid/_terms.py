"""Says what a collective is to do, in the library's form."""

import ctypes
import enum
import functools
from ctypes import c_char_p, c_double, c_int64, c_void_p
from typing import TypeAlias

from ._calls import integer, text
from .errors import InvalidError

Shape: TypeAlias = tuple[int, ...]

_OPTIONS = "name, process_set, priority, version, prescale_factor, postscale_factor, compression"

ALLREDUCE, PUSH_PULL, REDUCESCATTER, ALLGATHER, ALLTOALL, BROADCAST, BROADCAST_BYTES, BARRIER, JOIN = range(1, 10)
IN_PLACE = frozenset((ALLREDUCE, PUSH_PULL, BROADCAST, BARRIER))


class ReduceOp(enum.IntEnum):
    """How a reduction combines the ranks' values."""

    Sum = 1
    Average = 2
    Min = 3
    Max = 4
    Product = 5
    Adasum = 6


class UnsupportedError(InvalidError, TypeError):
    """An argument of the wrong kind, for which Horovod raises ValueError and the rest of braid TypeError."""


def choose(op: ReduceOp | None, average: bool | None) -> ReduceOp:
    """Settles Horovod's two ways to name a reduction."""
    if average is None:
        return ReduceOp.Average if op is None else op
    if op is not None:
        raise InvalidError("got both op and average, which op has replaced; pass only op")
    if isinstance(average, ReduceOp | str):  # any of which would be true
        raise UnsupportedError(f"the second argument is average, and got {average!r}; pass op= and name= by keyword")
    return ReduceOp.Average if average else ReduceOp.Sum


class Operation(ctypes.Structure):
    """braid_operation."""

    _fields_ = (
        *((name, c_int64) for name in ("kind", "type", "op", "root", "priority", "version", "background")),
        ("prescale", c_double),
        ("postscale", c_double),
        ("compression", c_char_p),
        ("splits", c_void_p),
    )


@functools.lru_cache(4096, typed=True)
def operation(
    kind: int,
    element: int,
    background: bool,
    *,
    op: ReduceOp | None = None,
    root: int = 0,
    prescale_factor: float = 1,
    postscale_factor: float = 1,
    priority: int = 0,
    version: int = 0,
    compression: str | None = None,
    splits: Shape | None = None,
    **unknown: object,
) -> Operation:
    """Describes a call. `element` is from _arrays.TYPES. Without `background`, the caller will wait at once."""
    if unknown:
        raise TypeError(f"{min(unknown)} is not an option; want op, or one of {_OPTIONS}")
    if op is not None and not isinstance(op, ReduceOp):
        raise TypeError(f"the op is {op!r}; want Sum, Average, Min, Max, Product or Adasum")
    if not prescale_factor or not postscale_factor:
        raise InvalidError("a scale of 0 would erase the tensor; use 1 for none")
    described = Operation(kind, element, op or 0, integer(root, "the root"), background=background)
    described.priority, described.version = integer(priority, "the priority"), integer(version, "the version")
    described.prescale, described.postscale = (0 if scale == 1 else scale for scale in (prescale_factor, postscale_factor))
    described.compression = None if compression is None else text(compression, "compression")
    described.split_array = None if splits is None else (c_int64 * len(splits))(*(integer(split, "a split") for split in splits))
    described.splits = ctypes.cast(described.split_array, c_void_p)
    described.address = ctypes.addressof(described)
    return described
