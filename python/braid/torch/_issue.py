"""Starts collectives on tensors, without regard to gradients."""

import operator
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from .._basics import ProcessSet
from .._calls import constants
from .._operations import Handle, Output, start
from .._terms import ALLTOALL, IN_PLACE, UnsupportedError, operation
from ..errors import InvalidError
from . import _integers
from ._tensors import NUMBERS, VALUES, adopt, beside, check_writable, element, is_plain, stage, write_back

R = TypeVar("R")


class Several(Handle[R]):
    """A handle whose result is made of those of others. Calling it waits, as Horovod's sparse handles do."""

    __slots__ = ("_combine", "_combined", "_parts")

    def __init__(self, parts: Sequence[Handle[Any]], combine: Callable[..., R]) -> None:
        self._parts, self._combine = parts, combine
        self._combined: R | None = None

    def poll(self) -> bool:
        return all(part.poll() for part in self._parts)

    def wait(self, timeout: float | None = None) -> R:
        if self._combined is None:
            began = time.monotonic()
            results = [part.wait(None if timeout is None else max(0, began + timeout - time.monotonic())) for part in self._parts]
            self._combined = self._combine(*results)
        return self._combined

    __call__ = wait


def _take(kind: int, tensor: Tensor, in_place: bool, name: str | None) -> Tensor:
    """Returns what the library is to work on: the tensor itself if it may be."""
    if (in_place or kind not in IN_PLACE) and is_plain(tensor):
        return tensor
    if in_place:
        check_writable(tensor, name)
    return stage(tensor, name)


def one(
    kind: int, tensor: Tensor, name: str | None, process_set: ProcessSet, terms: dict[str, Any], in_place: bool, background: bool
) -> Handle[Any]:
    """Starts an operation. `terms` are the keywords of _terms.operation. An alltoall also gives the rows from each rank."""
    group = process_set.group()
    code = element(tensor, name, NUMBERS if "op" in terms else VALUES)
    if _integers.applies(tensor.dtype, terms):
        return Several([many(kind, [tensor], name, process_set, terms, in_place, background)], operator.itemgetter(0))
    described = operation(kind, code, background, **terms)
    host = _take(kind, tensor, in_place, name)

    def finish(outputs: list[Output]) -> Any:
        if in_place:
            return write_back(tensor, host)
        result = beside(tensor, adopt(outputs[0], host.dtype) if outputs else host)
        return (result, torch.tensor(outputs[0].rows, dtype=torch.int32, device="cpu")) if kind == ALLTOALL else result

    return start(group, described, name, ((host.data_ptr(), host.shape),), host, finish)


def listed(tensors: Iterable[Tensor]) -> list[Tensor]:
    if isinstance(tensors, Tensor):
        raise UnsupportedError("a grouped operation got one tensor; want a list of tensors")
    found = list(tensors)
    if not found:
        raise InvalidError("a grouped operation got no tensors; want one or more")
    return found


def many(
    kind: int, tensors: Iterable[Tensor], name: str | None, process_set: ProcessSet, terms: dict[str, Any], in_place: bool, background: bool
) -> Handle[list[Tensor]]:
    """Starts a grouped operation, which takes one of the library's for each dtype."""
    group, sources, types = process_set.group(), listed(tensors), NUMBERS if "op" in terms else VALUES
    hosts: list[Tensor] = []
    by_dtype: dict[torch.dtype, list[int]] = {}
    taken: set[int] = set()
    for i, tensor in enumerate(sources):
        element(tensor, name, types)
        by_dtype.setdefault(tensor.dtype, []).append(i)
        host = _take(kind, tensor, in_place, name)
        if _integers.applies(host.dtype, terms):
            host = _integers.widen(host, terms)
        elif in_place and host.data_ptr() in taken:  # a tensor that is listed twice must not be reduced twice
            host = stage(tensor, name)
        taken.add(host.data_ptr())
        hosts.append(host)

    def issue(part: int, dtype: torch.dtype, places: list[int]) -> Handle[list[Tensor]]:
        sent, widened = [hosts[i] for i in places], _integers.applies(dtype, terms)

        def finish(outputs: list[Output]) -> list[Tensor]:
            results = [adopt(output, sent[0].dtype) for output in outputs] or sent
            if widened:
                results = [_integers.narrow(result, dtype, terms, size) for result in results]
            return [(write_back if in_place else beside)(sources[i], result) for i, result in zip(places, results, strict=True)]

        # With names of their own, later parts cannot meet the next call of a rank that passed other dtypes.
        called = f"{name or 'grouped'}/{part}" if part else name
        given, size = _integers.remaining(dtype, terms) if widened else terms, group.size
        described = operation(kind, types[sent[0].dtype], background=background or len(parts) > 1, **given)
        return start(group, described, called, [(host.data_ptr(), host.shape) for host in sent], sent, finish)

    def in_order(*results: list[Tensor]) -> list[Tensor]:
        placed = {i: tensor for (_, places), got in zip(parts, results, strict=True) for i, tensor in zip(places, got, strict=True)}
        return [placed[i] for i in range(len(sources))]

    most = constants()["max_tensors"]
    parts = [(dtype, places[i : i + most]) for dtype, places in by_dtype.items() for i in range(0, len(places), most)]
    handles = [issue(number, *part) for number, part in enumerate(parts)]
    return handles[0] if len(handles) == 1 else Several(handles, in_order)
