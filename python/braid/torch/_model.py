"""Finds and names the tensors of a model that trainers share."""

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import torch

from ..errors import InvalidError

Model: TypeAlias = torch.nn.Module | Mapping[str, torch.Tensor] | Iterable[tuple[str, torch.Tensor]] | Iterable[torch.Tensor]
Groups: TypeAlias = list[dict[str, Any]]


class Inventory:
    """Holds a model's parameters, each once, and a way to find each of its buffers."""

    def __init__(self, model: Model | None, groups: Groups) -> None:
        self.parameters: dict[str, torch.Tensor] = {}
        self.buffers: dict[str, Callable[[], torch.Tensor]] = {}
        self._module = model if isinstance(model, torch.nn.Module) else None
        self._shared: set[torch.Tensor] = set()
        trained = {p for group in groups for p in group["params"]}
        for name, tensor in _named(model):
            if name in self.parameters or name in self.buffers:
                raise InvalidError(f"two tensors are named {name!r}; give each model's named_parameters a prefix")
            if tensor in trained or tensor.requires_grad or isinstance(tensor, torch.nn.Parameter):
                self.parameters[name] = tensor
            else:
                self.buffers[name] = itertools.repeat(tensor).__next__
        if self._module is not None:
            saved = self._module.state_dict()
            # Modules replace their buffers, so each is looked up whenever it is needed.
            self.buffers = {
                name: functools.partial(self._module.get_buffer, name) for name, _ in self._module.named_buffers() if name in saved
            }

    def take_new(self, groups: Groups) -> dict[str, torch.Tensor]:
        """Returns the parameters that no earlier call did. One without a name is named by its place in the groups."""
        names = {} if self._shared else {p: name for name, p in reversed(self.parameters.items())}
        nameless = {
            p: f"param_groups.{g}.{i}"
            for g, group in enumerate(groups)
            for i, p in enumerate(group["params"])
            if p not in self._shared and p not in names
        }
        if not names and not nameless:
            return {}
        if self._module is not None:
            nameless |= {p: name for name, p in self._module.named_parameters() if p in nameless}
        names = dict(reversed(names.items())) | nameless
        for p, name in names.items():
            if p.is_complex() or p.layout != torch.strided:
                raise TypeError(f"the parameter {name!r} is {p.dtype} with layout {p.layout}; want real values in a dense tensor")
            if self.parameters.setdefault(name, p) is not p:
                raise InvalidError(f"a new parameter has the name {name!r}, which the job has for the one it replaced; give it another")
        _refuse_overlaps(self.parameters)
        self._shared.update(names)
        return {name: p for p, name in names.items() if p.numel() and p.is_floating_point()}


def _named(model: Model | None) -> Iterable[tuple[str, torch.Tensor]]:
    if isinstance(model, torch.nn.Module):
        return model.named_parameters()
    items: list[Any] = list(model.items() if isinstance(model, Mapping) else () if model is None else model)
    pairs = [(f"parameters.{i}", item) if isinstance(item, torch.Tensor) else item for i, item in enumerate(items)]
    for pair in pairs:
        if not (isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], str) and isinstance(pair[1], torch.Tensor)):
            raise TypeError(f"the model yields a {type(pair).__name__}; pass a module, its named_parameters() or its parameters()")
    return pairs


def _refuse_overlaps(parameters: dict[str, torch.Tensor]) -> None:
    """As two variables, the same memory would take each update twice."""
    spans = []
    for p, name in {p: name for name, p in parameters.items() if p.numel()}.items():
        reach = 1 + sum((size - 1) * stride for size, stride in zip(p.shape, p.stride(), strict=True))
        spans.append((str(p.device), p.data_ptr(), p.data_ptr() + reach * p.element_size(), name))
    for (device, _, end, first), (next_device, start, _, second) in itertools.pairwise(sorted(spans)):
        if device == next_device and start < end:
            raise InvalidError(f"the parameters {first!r} and {second!r} share memory; to tie weights, use one Parameter in both places")


def on_host(tensor: torch.Tensor) -> torch.Tensor:
    """Returns the values as the library takes them. That is a copy only if it must be."""
    return tensor.detach().to("cpu", torch.float32).contiguous()
