"""Calls into libbraid: statuses become exceptions, and waits come in slices so that signal handlers run."""

import ctypes
import dataclasses
import functools
import json
import math
import operator
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import errors
from ._library import Bytes, lib

PENDING = 1
SLICE = 0.05  # the cheapest wait, as braid.h says
_REFUSED, _UNCONFIRMED = -7, -8

_ERRORS: dict[int, type[Exception]] = {
    -1: errors.InvalidError,
    -2: errors.NotStartedError,
    -3: errors.StoppedError,
    -4: errors.SuspendedError,
    -5: errors.ReadOnlyError,
    -6: errors.MismatchError,
    _REFUSED: errors.RefusedError,
    _UNCONFIRMED: errors.UnconfirmedError,
    -9: errors.UnreachableError,
    -10: errors.ShardLostError,
    -11: errors.FencedError,
    -12: errors.DroppedError,
    -13: errors.CheckpointError,
    -14: errors.RankLostError,
    -15: errors.StalledError,
    -16: errors.ExcludedError,
    -17: errors.ResizedError,
    -18: TimeoutError,
    -19: errors.ForkedError,
    -20: errors.InternalError,
    PENDING: TimeoutError,
}


def failure(status: int) -> Exception:
    """Returns the exception for the status that this thread has just got."""
    return _ERRORS.get(status, errors.Error)(lib.braid_error().decode(errors="replace"))


def check(status: int) -> None:
    if status:
        raise failure(status)


def report(error: Exception) -> None:
    """Prints an error that cannot be raised."""
    print(f"braid: {error}", file=sys.stderr)


def deadline(timeout: float | None) -> float:
    if timeout is not None and math.isnan(timeout):
        raise errors.InvalidError("the timeout is NaN; want seconds, or None")
    return math.inf if timeout is None else time.monotonic() + timeout


def _wait(call: int, timeout: float | None, progress: Callable[[], object] | None) -> int:
    end, seen = deadline(timeout), progress and progress()
    while True:
        status: int = lib.braid_wait(call, max(0, min(end - time.monotonic(), SLICE)))
        if status != PENDING:
            return status
        if progress and seen != (seen := progress()):
            end = deadline(timeout)
        if time.monotonic() >= end:
            return int(lib.braid_cancel(call))


def run(function: Any, *args: object, timeout: float | None = None, progress: Callable[[], object] | None = None) -> None:
    """Calls a function that may wait. When this returns or raises, the library is done with the arguments.

    The timeout starts again whenever `progress` returns something new.
    """
    call = ctypes.c_int64()
    try:
        status = function(*args, call)
        if status == PENDING:
            status = _wait(call.value, timeout, progress)
    except BaseException:
        # A signal's handler may raise before the status is stored, so only the call tells what is under way.
        if call.value and (status := lib.braid_cancel(call)) in (_REFUSED, _UNCONFIRMED):
            report(failure(status))
        raise
    if status:
        raise failure(status)


class Object:
    """Owns a handle."""

    def __init__(self) -> None:
        self.handle = ctypes.c_int64()
        self._release = lib.braid_release  # the module may be gone when this is collected

    def __del__(self) -> None:
        if hasattr(self, "_release") and self.handle.value:
            self._release(self.handle)

    def __reduce__(self) -> Any:
        raise TypeError("braid's objects belong to one process, and cannot be pickled or copied; make them in each")

    def describe(self, what: str, timeout: float | None = None) -> Any:
        out = Bytes()
        run(lib.braid_describe, self.handle, what.encode(), out, timeout=timeout)
        return json.loads(adopt(out).tobytes())


@functools.cache
def constants() -> dict[str, Any]:
    """Returns the library's, as braid.h lists them."""
    return dict(Object().describe("constants"))


def adopt(out: Bytes) -> NDArray[np.uint8]:
    """Returns an array over the library's bytes, which frees them when it goes."""
    owner = Object()
    owner.handle.value = out.owner
    if not out.size:
        return np.empty(0, np.uint8)
    interface = {"data": (out.data, False), "shape": (out.size,), "typestr": "|u1", "version": 3}
    owner.__array_interface__ = interface  # type: ignore[attr-defined]
    return np.asarray(owner)


def text(value: str, what: str = "name") -> bytes:
    if not isinstance(value, str):
        raise TypeError(f"the {what} is {value!r}; want a str")
    if "\0" in value:
        raise errors.InvalidError(f"the {what} {value!r} has a NUL character; leave that out")
    return os.fsencode(value)


def integer(value: int, what: str) -> int:
    """Refuses what ctypes would wrap around."""
    if not -(2**63) <= (value := operator.index(value)) < 2**63:
        raise errors.InvalidError(f"{what} is {value}; want an integer of 64 bits")
    return value


def path(value: str | os.PathLike[str]) -> bytes:
    return text(os.fspath(value), "path")


def _plain(value: Any) -> Any:
    if isinstance(value, type):
        raise TypeError(f"a setting is the class {value.__name__}; write {value.__name__}(...)")
    if dataclasses.is_dataclass(value):
        fields = {name: field for name, field in vars(value).items() if field is not None}
        return fields | ({"kind": value.kind} if hasattr(value, "kind") else {})
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    raise TypeError(f"a setting has the type {type(value).__name__}; want a number, a str, a list, or one of braid's declarations")


def settings(**fields: object) -> bytes:
    """Encodes the fields that are not None."""
    given = {name: value for name, value in fields.items() if value is not None}
    try:
        return json.dumps(given, default=_plain, allow_nan=False).encode()
    except ValueError:
        shown = {name: value for name, value in given.items() if name != "secret"}
        raise errors.InvalidError(f"a setting is NaN or infinite in {shown}") from None
