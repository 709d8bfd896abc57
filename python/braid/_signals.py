"""Collectives that carry no tensor, which are the same in every framework."""

import pickle
from typing import Any, TypeVar

import numpy as np

from . import _operations
from ._arrays import TYPES, address
from ._basics import ProcessSet, global_process_set
from ._operations import Handle, Output
from ._terms import ALLGATHER, BARRIER, BROADCAST_BYTES, JOIN, operation
from .errors import InvalidError

__all__ = ["allgather_object", "barrier", "broadcast_object", "join", "poll", "synchronize"]

R = TypeVar("R")


def poll(handle: Handle[Any]) -> bool:
    """Reports whether an operation has ended, so that synchronize would not wait."""
    return handle.poll()


def synchronize(handle: Handle[R], timeout: float | None = None) -> R:
    """Waits for an operation, and returns its result."""
    return handle.wait(timeout)


def barrier(process_set: ProcessSet = global_process_set) -> None:
    """Returns once every rank has called it."""
    _operations.start(process_set.group(), operation(BARRIER, 0, background=False), None, (), None, len).wait()


def join(device: int = -1) -> int:  # noqa: ARG001
    """Lets the others go on without this rank until all have joined, and returns the rank that made most calls."""
    described = operation(JOIN, 0, background=False)
    return _operations.start(global_process_set.group(), described, None, (), None, lambda out: out[0].rows[0]).wait()


def _exchange(kind: int, data: bytes, root: int, name: str | None, process_set: ProcessSet) -> Output:
    array = np.frombuffer(data, np.uint8)
    described = operation(kind, TYPES["uint8"], root=root, background=False)
    return _operations.start(process_set.group(), described, name, [(address(array), array.shape)], array, lambda out: out[0]).wait()


def root_in(process_set: ProcessSet, root_rank: int) -> int:
    """Renumbers a root: Horovod counts it in the whole group, and the library within the set."""
    if process_set is global_process_set:
        return root_rank
    if root_rank not in process_set.ranks:
        raise InvalidError(f"the root rank {root_rank} is not in {process_set}")
    return process_set.ranks.index(root_rank)


def broadcast_object(obj: Any, root_rank: int = 0, name: str | None = None, process_set: ProcessSet = global_process_set) -> Any:
    """Returns the root's object, by pickle. Ranks run each other's pickles, so they must trust each other."""
    root = root_in(process_set, root_rank)
    is_root = process_set.group().rank == root
    out = _exchange(BROADCAST_BYTES, pickle.dumps(obj, pickle.HIGHEST_PROTOCOL) if is_root else b"", root, name, process_set)
    return obj if is_root else pickle.loads(out.data.data)


def allgather_object(obj: Any, name: str | None = None, process_set: ProcessSet = global_process_set) -> list[Any]:
    """Returns every rank's object, by pickle."""
    out = _exchange(ALLGATHER, pickle.dumps(obj, pickle.HIGHEST_PROTOCOL), 0, name, process_set)
    return [pickle.loads(part.data) for part in np.split(out.data, np.cumsum(out.rows[:-1], dtype=np.int64))]
