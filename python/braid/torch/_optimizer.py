"""Makes any torch.optim optimizer step by the gradients of all ranks."""

from __future__ import annotations

import collections
import contextlib
import math
import operator
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.optim import Optimizer

from .._basics import Adasum, Average, ProcessSet, global_process_set
from .._terms import ReduceOp
from ..errors import InvalidError
from ._compression import Compression, Compressor
from ._gradients import Exchange
from ._ops import allreduce, allreduce_async_

__all__ = ["DistributedOptimizer"]


class _Distributed:
    """Goes before the optimizer's own class. All state stays in the optimizer, where schedulers made earlier look for it."""

    _inner: Optimizer
    _exchange: Exchange
    _names: dict[int, str]
    _synchronized = _skipping = _scaling = False

    def __init__(self, inner: Optimizer, exchange: Exchange, names: dict[int, str]) -> None:
        vars(self).update(_inner=inner, _exchange=exchange, _names=names)

    def __getattr__(self, name: str) -> Any:
        # GradScaler.step asks this just before it unscales the gradients in place, which leaves no other trace.
        if name == "_step_supports_amp_scaling" and self._exchange.pending:
            self.synchronize()
            self._scaling = True
        return getattr(self._inner, name)

    def __setattr__(self, name: str, value: object) -> None:
        if hasattr(_Distributed, name):
            object.__setattr__(self, name, value)
        else:
            setattr(self._inner, name, value)

    def __delattr__(self, name: str) -> None:
        if name in vars(self):
            object.__delattr__(self, name)
        else:
            delattr(self._inner, name)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a DistributedOptimizer cannot be pickled or copied; save its state_dict()")

    @property
    def backward_passes_per_step(self) -> int:
        return self._exchange.passes

    @backward_passes_per_step.setter
    def backward_passes_per_step(self, passes: int) -> None:
        self._exchange.passes = _count_passes(passes)

    def set_backward_passes_per_step(self, passes: int) -> None:
        """Changes how many backward passes add up before their gradients are sent."""
        self.backward_passes_per_step = passes

    def _named(self) -> list[tuple[str, Tensor]]:
        return [(self._names.get(id(parameter), place), parameter) for place, parameter in _places(self._inner)]

    def synchronize(self) -> None:
        """Waits until every parameter's .grad is that of all ranks."""
        exchange = self._exchange
        if any(id(parameter) not in exchange.slots for group in self._inner.param_groups for parameter in group["params"]):
            for name, parameter in self._named():
                if id(parameter) not in exchange.slots:
                    exchange.add([(name, parameter)])
        exchange.finish()
        self._synchronized = True

    @contextlib.contextmanager
    def skip_synchronize(self) -> Iterator[None]:
        """Keeps step from exchanging the gradients again, after a call of synchronize."""
        before, self._skipping = self._skipping, True
        try:
            yield
        finally:
            self._skipping = before

    def step(self, closure: Callable[[], Any] | None = None, **options: Any) -> Any:
        """Synchronizes, and takes the optimizer's step. With a closure, it synchronizes after each call of that."""
        scaled, self._scaling = self._scaling and not self._exchange.pending, False
        if self._skipping or scaled:
            if self._exchange.under_way:
                raise AssertionError("step() under skip_synchronize() would use gradients that are under way; call synchronize() first")
        elif closure is None or self._exchange.pending:
            if self._synchronized and not self._exchange.pending:
                warnings.warn("step() after synchronize() exchanges the gradients again; put it under skip_synchronize()", stacklevel=2)
            self.synchronize()
        try:
            self._refuse_disturbed()
            return self._inner.step(**options) if closure is None else self._inner.step(lambda: self._evaluate(closure), **options)
        finally:
            self._synchronized = False

    def _refuse_disturbed(self) -> None:
        if name := self._exchange.disturbed:
            self._exchange.disturbed = None
            raise AssertionError(
                f"the gradient of {name!r} was changed while it was being exchanged, so the ranks would drift apart; "
                "call synchronize() before clipping or unscaling, and then step() under skip_synchronize()"
            )

    def _evaluate(self, closure: Callable[[], Any]) -> Any:
        exchange, self._synchronized = self._exchange, False
        loss = closure()
        if exchange.pending or not (self._synchronized or self._skipping):
            self.synchronize()
        self._refuse_disturbed()
        if isinstance(self._inner, torch.optim.LBFGS) and exchange.is_active():  # it decides by the loss, so all need the same
            return allreduce(torch.as_tensor(loss).detach(), name="braid/loss", op=exchange.terms["op"], process_set=exchange.process_set)
        return loss

    def zero_grad(self, *args: Any, **options: Any) -> None:
        if self._exchange.pending:
            raise AssertionError("zero_grad() after backward() would race with the exchange; call step() or synchronize() first")
        self._exchange.disturbed, self._scaling = None, False
        self._inner.zero_grad(*args, **options)

    def state_dict(self) -> dict[str, Any]:
        return self._inner.state_dict()

    def load_state_dict(self, *args: Any, **options: Any) -> None:
        if self._exchange.pending:
            self._exchange.abandon()
        self._synchronized = False
        self._inner.load_state_dict(*args, **options)


class _Adasum(_Distributed):
    """Steps by this rank's gradients, and then combines how far the ranks have moved."""

    def synchronize(self) -> None:
        pass

    def skip_synchronize(self) -> Any:
        if self._exchange.is_active():
            raise AssertionError("Adasum exchanges steps and not gradients, so there is nothing to skip; call step() by itself")
        return contextlib.nullcontext()

    def step(self, closure: Callable[[], Any] | None = None, **options: Any) -> Any:
        exchange, compression = self._exchange, self._exchange.compression
        starts = [(name, p.detach(), p.detach().clone()) for name, p in self._named() if p.requires_grad] if exchange.is_active() else []
        loss = self._inner.step(**options) if closure is None else self._inner.step(closure, **options)
        sent = []
        for name, value, start in starts:
            delta, context = compression.compress(value - start)
            sent.append((allreduce_async_(delta, name=name, op=Adasum, process_set=exchange.process_set), context))
        for (_, value, start), (handle, context) in zip(starts, sent, strict=True):
            torch.add(start, compression.decompress(handle.wait(), context), out=value)
        return loss


def DistributedOptimizer(
    optimizer: Optimizer,
    named_parameters: Iterable[tuple[str, Tensor]] | None = None,
    compression: Compressor = Compression.none,
    backward_passes_per_step: int = 1,
    op: ReduceOp = Average,
    gradient_predivide_factor: float = 1.0,
    num_groups: int = 0,
    groups: int | Sequence[Sequence[Tensor]] | None = None,
    sparse_as_dense: bool = False,
    process_set: ProcessSet = global_process_set,
) -> Any:
    """Returns an optimizer of the same class and state, which reduces each gradient while the backward pass goes on.

    It adds synchronize, skip_synchronize and set_backward_passes_per_step. See docs/pytorch.md for the arguments.
    """
    if isinstance(optimizer, _Distributed):
        optimizer = optimizer._inner
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"the optimizer is a {type(optimizer).__name__}; want a torch.optim.Optimizer")
    if not isinstance(op, ReduceOp):
        raise TypeError(f"the op is {op!r}; want Average, Sum or Adasum")
    factor = float(gradient_predivide_factor)
    if not 0 < factor < math.inf or (factor != 1 and op is not Average):
        raise InvalidError(f"gradient_predivide_factor is {factor} and the op is {op.name}; want 1, or any positive number with Average")
    terms, passes = {"op": op, "prescale_factor": 1 / factor, "postscale_factor": factor}, _count_passes(backward_passes_per_step)
    exchange = Exchange(process_set, terms, compression, passes, sparse_as_dense, isinstance(optimizer, torch.optim.SparseAdam))
    if process_set.included() is not False:
        process_set.group()  # which refuses a set that was never added
    named = _check_names(optimizer, named_parameters)
    own = {id(parameter) for _, parameter in _places(optimizer)}
    buckets = _buckets([pair for pair in named if id(pair[1]) in own], (num_groups or None) if groups is None else groups)
    if op is not Adasum:
        for bucket in buckets:
            exchange.add(bucket)
    kind = type(type(optimizer).__name__, (_Adasum if op is Adasum else _Distributed, type(optimizer)), {})
    return kind(optimizer, exchange, {id(parameter): name for name, parameter in named})


def _count_passes(passes: int) -> int:
    if operator.index(passes) < 1:
        raise InvalidError(f"backward_passes_per_step is {passes}; want 1 or more")
    return passes


def _places(optimizer: Optimizer) -> list[tuple[str, Tensor]]:
    """Names the parameters by where they are."""
    return [(f"param_groups.{i}.{j}", p) for i, group in enumerate(optimizer.param_groups) for j, p in enumerate(group["params"])]


def _check_names(optimizer: Optimizer, named_parameters: Iterable[tuple[str, Tensor]] | None) -> list[tuple[str, Tensor]]:
    """Returns each parameter once, with its name."""
    named = _places(optimizer) if named_parameters is None else list(named_parameters)
    if not all(isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[1], Tensor) for pair in named):
        raise InvalidError("named_parameters has something other than a (name, parameter); pass model.named_parameters()")
    if repeated := [name for name, count in collections.Counter(name for name, _ in named).items() if count > 1]:
        raise InvalidError(f"named_parameters has {repeated} more than once; give each model's names a prefix")
    by_id = {id(parameter): (str(name), parameter) for name, parameter in named}
    if unnamed := [f"{place} of shape {tuple(p.shape)}" for place, p in _places(optimizer) if id(p) not in by_id]:
        raise InvalidError(f"named_parameters lacks the optimizer's {', '.join(unnamed)}; name all or none")
    return list(by_id.values())


def _buckets(named: list[tuple[str, Tensor]], groups: int | Sequence[Sequence[Tensor]] | None) -> list[list[tuple[str, Tensor]]]:
    if isinstance(groups, int) and groups > 0:
        count = min(groups, len(named))
        return [named[i * len(named) // count : (i + 1) * len(named) // count] for i in range(count)]
    if groups is None:
        groups = []
    if not isinstance(groups, list | tuple) or not all(
        isinstance(group, list | tuple) and all(isinstance(p, Tensor) for p in group) for group in groups
    ):
        raise InvalidError("groups is neither a positive number nor a list of lists of parameters; pass one of those, or None")
    numbers = {id(parameter): number for number, group in enumerate(groups) for parameter in group}
    if len(numbers) < sum(map(len, groups)):
        raise InvalidError("groups has a parameter more than once; put each in one group at most")
    buckets: dict[int | str, list[tuple[str, Tensor]]] = {}
    for name, parameter in named:
        buckets.setdefault(numbers.get(id(parameter), name), []).append((name, parameter))
    return list(buckets.values())
