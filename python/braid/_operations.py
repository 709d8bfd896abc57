"""Issues collectives on raw memory. Each framework's functions are built on this."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import itertools
import os
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from ctypes import c_int64
from typing import Any, Generic, NamedTuple, TypeVar

from . import _calls
from ._arrays import Array
from ._calls import PENDING, SLICE
from ._group import Group
from ._library import Bytes, lib
from ._terms import ALLTOALL, BROADCAST_BYTES, IN_PLACE, JOIN, REDUCESCATTER, Operation, Shape
from .errors import InvalidError

R = TypeVar("R")

# On leaving, operations that nobody waited for get so many seconds to reach the other ranks.
GRACE = 2


class Output(NamedTuple):
    """A tensor that an operation made."""

    data: Array  # of bytes
    shape: Shape
    rows: list[int]  # from each rank, for an allgather or an alltoall


@functools.lru_cache(4096)
def _layout(shape: Shape) -> tuple[bytes, object]:
    """Returns the end of a braid_tensor, and the array that it points to."""
    dims = (c_int64 * len(shape))(*shape)
    return struct.pack("qP", len(shape), ctypes.addressof(dims)), dims


_ONE_SLICE = (SLICE,)
_address = struct.Struct("P").pack

# Operations keep their tensors until the library has reported their end, whatever becomes of the handle.
_under_way: collections.OrderedDict[Handle[Any], None] = collections.OrderedDict()
# Each time so many more are under way, the oldest are let go if they have ended, in case nobody waits for them.
_FEW = 8


class Handle(Generic[R]):
    """An operation under way. Leave its tensors alone until it has ended."""

    __slots__ = ("_call", "_error", "_finish", "_keep", "_lock", "_outputs", "_result", "_status")

    def __init__(self, keep: object, finish: Callable[[list[Output]], R]) -> None:
        self._call = c_int64()
        self._status = [PENDING]
        self._lock = threading.RLock()
        self._keep = keep
        self._finish: Callable[[list[Output]], R] | None = finish
        self._outputs: Callable[[], list[Output]] = list
        self._error: Exception | None = None
        self._result: R

    def poll(self) -> bool:
        """Reports whether the operation has ended, well or not."""
        self._try(0, lib.braid_wait, (0,))
        return self not in _under_way

    def wait(self, timeout: float | None = None) -> R:
        """Returns the result, as often as it is called. After a timeout or Ctrl-C the operation goes on."""
        if timeout is not None:
            self._end_within(timeout)
        # The lock goes inside the loop: Python 3.13 skips a with's exit if a signal's handler raises where a loop at its top turns.
        while True:
            with self._lock:
                self._ask(lib.braid_wait, _ONE_SLICE)
                if self not in _under_way:
                    if self._error:
                        raise self._error
                    if self._finish:
                        self._result = self._finish(self._outputs())
                        self._finish, self._outputs, self._keep = None, list, None
                    return self._result

    def _end_within(self, timeout: float) -> None:
        deadline = _calls.deadline(timeout)
        while self in _under_way and (left := min(deadline - time.monotonic(), SLICE)) > 0:
            self._try(left, lib.braid_wait, (left,))
        asked = self._try(0, lib.braid_cancel)  # which only says who is missing
        if self in _under_way:
            raise _calls.failure(PENDING) if asked else TimeoutError("the operation has not ended, and another thread waits for it too")

    def _try(self, patience: float, function: Any, *args: tuple[float]) -> bool:
        """Asks, unless another thread keeps doing so."""
        held: list[bool] = []
        try:
            held[:] = map(self._lock.acquire, (True,), (patience,))  # as in _ask
            if held[0]:
                self._ask(function, *args)
            return held[0]
        finally:
            if held and held[0]:
                self._lock.release()

    def _ask(self, function: Any, *args: tuple[float]) -> None:
        if self not in _under_way:
            return
        if self._status[0] == PENDING:
            # The library reports an end once. No signal's handler can run between the call and this assignment.
            self._status[:] = map(function, (self._call,), *args)
        if (status := self._status[0]) != PENDING:
            if status:
                self._error = _calls.failure(status)
            elif self._outputs is not list:
                self._outputs = self._outputs().copy  # so that they are freed even if nobody waits
            _under_way.pop(self, None)


def start(
    group: Group,
    described: Operation,
    name: str | None,
    tensors: Sequence[tuple[int, Shape]],
    keep: object,
    finish: Callable[[list[Output]], R],
) -> Handle[R]:
    """Issues an operation on contiguous tensors, each an address and a shape.

    `keep` owns their memory. The first wait that succeeds calls `finish` for the result. That gets an Output
    for each tensor unless the kind works in place; for a join it gets one, whose rows[0] is the last rank.
    """
    handle = Handle(keep, finish)
    call, outputs, rows = handle._call, None, None
    if len(tensors) == 1:
        layouts: Any = _layout(tensors[0][1])
        packed = _address(tensors[0][0]) + layouts[0]
    else:
        layouts = [_layout(shape) for _, shape in tensors]  # held, since the cache may drop them
        packed = b"".join([_address(tensor[0]) + layout[0] for tensor, layout in zip(tensors, layouts, strict=True)])
    if described.kind not in IN_PLACE:
        outputs, rows = _expect_outputs(handle, group, described, [shape for _, shape in tensors])
    label = None if name is None else _calls.text(name)
    if _under_way and not len(_under_way) % _FEW:
        _sweep()
    _under_way[handle] = None
    try:
        status = lib.braid_collect(group.handle, described.address, label, packed, len(tensors), outputs, rows, call)
    finally:
        if not call.value:
            _under_way.pop(handle, None)
    if status < 0:
        raise _calls.failure(status)
    return handle


def _expect_outputs(handle: Handle[Any], group: Group, described: Operation, shapes: list[Shape]) -> tuple[Any, Any]:
    kind, rank, size = described.kind, group.rank, group.size
    if kind == ALLTOALL and described.split_array is not None and len(described.split_array) != size:
        raise InvalidError(f"got the splits {list(described.split_array)}; want one for each of {size} ranks")
    outputs, rows = (Bytes * len(shapes))(), (c_int64 * max(1, len(shapes) * size))()

    def output(i: int) -> Output:
        counts, shape = rows[i * size : (i + 1) * size], shapes[i] or (1,)
        first = sum(counts)
        if kind == REDUCESCATTER:
            first = shape[0] // size + (rank < shape[0] % size)
        elif kind == BROADCAST_BYTES:
            first = outputs[i].size
        return Output(_calls.adopt(outputs[i]), (first, *shape[1:]), counts)

    if kind == JOIN:
        handle._outputs = lambda: [Output(_calls.adopt(Bytes()), (), list(rows))]
    else:
        handle._outputs = lambda: [output(i) for i in range(len(shapes))]
    return outputs, rows


def _sweep() -> None:
    for oldest in list(itertools.islice(_under_way, 2 * _FEW)):
        if not oldest.poll():
            with contextlib.suppress(KeyError):  # another thread has seen its end
                _under_way.move_to_end(oldest)
            return


def _forget_waiters() -> None:
    """A forked child has none of the threads that hold the locks."""
    for handle in _under_way:
        handle._lock = threading.RLock()


os.register_at_fork(after_in_child=_forget_waiters)


def linger(handles: Iterable[Handle[Any]] = _under_way) -> None:
    """Gives operations the grace to end, unless the program is ending by an exception."""
    if hasattr(sys, "last_value"):
        return
    deadline = time.monotonic() + GRACE
    with contextlib.suppress(TimeoutError):
        for handle in list(handles):
            handle._end_within(deadline - time.monotonic())


def release_ended() -> None:
    """Lets go of the tensors of the operations that have ended."""
    for handle in list(_under_way):
        handle.poll()
