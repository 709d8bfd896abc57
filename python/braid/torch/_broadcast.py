"""Gives every rank the root's model or optimizer."""

import io
import pickle
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from .._basics import ProcessSet, global_process_set, rank
from .._signals import broadcast_object
from .._terms import UnsupportedError
from ._ops import broadcast_async, broadcast_async_
from ._tensors import VALUES, element, is_plain

__all__ = ["broadcast_optimizer_state", "broadcast_parameters"]


def broadcast_parameters(
    params: Mapping[str, Tensor] | Iterable[tuple[str, Tensor] | Tensor], root_rank: int, process_set: ProcessSet = global_process_set
) -> None:
    """Overwrites the tensors of model.state_dict(), named_parameters() or parameters() with the root's."""
    if isinstance(params, Tensor) or not isinstance(params, Iterable):
        raise UnsupportedError(f"params is a {type(params).__name__}; want a model's state_dict() or named_parameters()")
    named: list[Any] = list(params.items()) if isinstance(params, Mapping) else [p if isinstance(p, tuple) else (None, p) for p in params]
    for name, tensor in named:
        element(tensor, name, VALUES)
    for handle in [broadcast_async_(tensor, root_rank, None if name is None else str(name), process_set) for name, tensor in named]:
        handle.wait()


def broadcast_optimizer_state(
    optimizer: torch.optim.Optimizer,
    root_rank: int,
    model: torch.nn.Module | None = None,  # noqa: ARG001
    process_set: ProcessSet = global_process_set,
) -> None:
    """Gives the optimizer the root's state and settings, whether or not either has taken a step. `model` is not needed."""
    state = share(optimizer.state_dict(), root_rank, "braid/optimizer", process_set)
    if rank() != root_rank:
        optimizer.load_state_dict(state)


def share(value: Any, root_rank: int, name: str, process_set: ProcessSet = global_process_set) -> Any:
    """Is broadcast_object, but tensors go beside the pickle: that saves copies, and keeps them off the root's GPU."""
    if rank() == root_rank:
        pickler = _Pickler(file := io.BytesIO())
        pickler.dump(value)
        tensors = pickler.tensors
        broadcast_object((file.getvalue(), [(t.shape, t.dtype, t.device.type) for t in tensors]), root_rank, name, process_set)
        for handle in [(broadcast_async_ if is_plain(t) else broadcast_async)(t, root_rank, name, process_set) for t in tensors]:
            handle.wait()
        return value
    data, layouts = broadcast_object(None, root_rank, name, process_set)
    handles = [broadcast_async_(torch.empty(shape, dtype=dtype, device="cpu"), root_rank, name, process_set) for shape, dtype, _ in layouts]
    unpickler = _Unpickler(io.BytesIO(data))
    unpickler.tensors = [handle.wait().to(device) for handle, (_, _, device) in zip(handles, layouts, strict=True)]
    return unpickler.load()


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.tensors: list[Tensor] = []
        self._numbers: dict[int, int] = {}

    def persistent_id(self, value: Any) -> int | None:
        if type(value) is not Tensor or value.layout is not torch.strided or value.dtype not in VALUES or value.requires_grad:
            return None
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self.tensors)
            self.tensors.append(value)
        return self._numbers[id(value)]


class _Unpickler(pickle.Unpickler):
    tensors: list[Tensor]

    def persistent_load(self, number: int) -> Tensor:
        return self.tensors[number]
