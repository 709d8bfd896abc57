"""Sends each gradient as soon as the backward pass has made it."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import weakref
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._basics import ProcessSet, global_process_set, size
from .._operations import Handle
from .._terms import ALLREDUCE
from ..errors import InvalidError, MismatchError
from . import _issue
from ._compression import Compressor
from ._ops import sparse_allreduce_async


@dataclasses.dataclass(eq=False, slots=True)
class Slot:
    """A parameter's part in the exchange."""

    parameter: Tensor
    name: str
    bucket: Bucket
    sparse_dim: int  # of its last gradient; 0 if that was dense
    passes: int = 0
    hooks: list[Any] = dataclasses.field(default_factory=list)
    retired: bool = False
    sent: tuple[Tensor, int] | None = None  # the gradient that is under way, and its version then

    def takes_part(self) -> bool:
        return self.parameter.requires_grad or self.passes > 0


@dataclasses.dataclass(eq=False, slots=True)
class Bucket:
    """Parameters whose gradients go as one operation."""

    slots: list[Slot] = dataclasses.field(default_factory=list)
    version: int = 0  # of their names, so that ranks which group them differently get an error
    missing: int | None = None  # gradients that it waits for, once one has come
    sent: bool = False


# By the parameter's id. Two exchanges would race on one gradient, so the newer takes it over.
_hooked: weakref.WeakValueDictionary[int, Exchange] = weakref.WeakValueDictionary()
_exchanges: weakref.WeakSet[Exchange] = weakref.WeakSet()
_serials = itertools.count()
_NAMESAKES = "if two optimizers have parameters of one name, give each model's named_parameters a prefix"


def abandon_all() -> None:
    """Drops every step in progress, with its gradients, which may be half reduced."""
    for exchange in set(_hooked.values()):
        exchange.abandon()


class Exchange:
    """The gradients of one optimizer, from the backward pass to the step."""

    def __init__(
        self, process_set: ProcessSet, terms: dict[str, Any], compression: Compressor, passes: int, sparse_as_dense: bool, sparse: bool
    ) -> None:
        """`sparse` says that gradients are sparse even before one has been seen."""
        self.process_set, self.terms, self.compression = process_set, terms, compression
        self.passes, self.sparse_as_dense, self._sparse = passes, sparse_as_dense, sparse
        self.slots: dict[int, Slot] = {}
        self.pending = False  # whether a backward pass has run since the last finish
        self.under_way: list[tuple[Handle[Any], Callable[[Any], None]]] = []
        self.disturbed: str | None = None  # a parameter whose gradient the program changed while it was under way
        self._serial, self._names_sent = next(_serials), set[str]()
        _exchanges.add(self)
        weakref.finalize(self, _unhook_all, self.slots)

    def is_active(self) -> bool:
        """Reports whether there is anybody to exchange with, which changes in an elastic group."""
        return size() > 1 and (self.process_set is global_process_set or bool(self.process_set.included()))

    def add(self, named: Sequence[tuple[str, Tensor]]) -> None:
        """Makes a bucket."""
        bucket = Bucket(version=zlib.crc32(repr([name for name, _ in named]).encode()) if len(named) > 1 else 0)
        for name, parameter in named:
            slot = self.slots[id(parameter)] = Slot(parameter, name, bucket, int(self._sparse))
            bucket.slots.append(slot)
            if older := _hooked.get(id(parameter)):
                _unhook(older.slots[id(parameter)])
            _hooked[id(parameter)] = self
            self._hook(slot)

    def _hook(self, slot: Slot) -> None:
        parameter, key, exchange = slot.parameter, id(slot.parameter), weakref.ref(self)
        if slot.hooks or not parameter.requires_grad:
            return

        def arrived(*_: object) -> None:
            if alive := exchange():
                alive._arrive(alive.slots[key])

        slot.hooks.append(parameter.register_hook(_unshare))  # type: ignore[no-untyped-call]
        if hasattr(parameter, "register_post_accumulate_grad_hook"):
            slot.hooks.append(parameter.register_post_accumulate_grad_hook(arrived))  # type: ignore[no-untyped-call]
        else:  # PyTorch 2.0, where the node lasts only while something refers to it
            with torch.enable_grad():
                node = parameter.view_as(parameter).grad_fn.next_functions[0][0]  # type: ignore[union-attr]
            slot.hooks.append(node.register_hook(arrived))  # type: ignore[union-attr]
            slot.hooks[-1].node = node

    def _arrive(self, slot: Slot) -> None:
        if not self.is_active():
            return
        bucket, self.pending, self.disturbed = slot.bucket, True, None
        if bucket.sent or slot.passes >= self.passes:
            raise AssertionError(
                f"the gradient of {slot.name!r} was computed more than backward_passes_per_step={self.passes} times before step(); "
                "raise that to accumulate gradients"
            )
        slot.passes += 1
        if slot.passes == self.passes:
            if bucket.missing is None:
                bucket.missing = sum(member.takes_part() for member in bucket.slots)
            bucket.missing -= 1
            if not bucket.missing:
                self._send(bucket)

    def _turn(self, name: str) -> int:
        """Says which other optimizers have the name under way. Calls of one name match by order, so ranks must agree on that."""
        self._names_sent.add(name)
        if len(_exchanges) == 1:
            return 0
        others = (other for other in _exchanges if other is not self and other.process_set is self.process_set)
        return sum(1 if other._serial < self._serial else 1 << 12 for other in others if name in other._names_sent)

    def _send(self, bucket: Bucket) -> None:
        bucket.sent = True
        slots, tensors, contexts = [], [], []
        for slot in bucket.slots:
            if not slot.takes_part():
                continue
            grad = _gradient(slot)
            slot.sent = grad, grad._version
            if slot.sparse_dim and not self.sparse_as_dense:
                if self._turn(slot.name):
                    raise InvalidError(f"a sparse gradient named {slot.name!r} is under way already; {_NAMESAKES}")
                handle = sparse_allreduce_async(grad, slot.name, self.terms["op"], self.process_set)
                self.under_way.append((handle, functools.partial(_store, slot)))
                continue
            tensor, context = self.compression.compress(grad.to_dense() if slot.sparse_dim else grad)
            slots.append(slot)
            tensors.append(tensor)
            contexts.append(context)

        def store(results: Tensor | list[Tensor]) -> None:
            for slot, result, context in zip(slots, [results] if isinstance(results, Tensor) else results, contexts, strict=True):
                _store(slot, self.compression.decompress(result, context))

        if not slots:
            return
        terms = self.terms | {"version": bucket.version + self._turn(slots[0].name)}
        if len(bucket.slots) == 1:
            self.under_way.append((_issue.one(ALLREDUCE, tensors[0], slots[0].name, self.process_set, terms, True, True), store))
        else:
            self.under_way.append((_issue.many(ALLREDUCE, tensors, slots[0].name, self.process_set, terms, True, True), store))

    def finish(self) -> None:
        """Sends what the backward pass did not, and waits for all."""
        if retired := next((slot for slot in self.slots.values() if slot.retired), None):
            raise InvalidError(f"a newer DistributedOptimizer has taken over {retired.name!r}; give each parameter to only one")
        try:
            active, self.disturbed = self.is_active(), None
            for slot in self.slots.values():
                if slot.sent and slot.sent[0]._version != slot.sent[1]:
                    self.disturbed = slot.name
                if not slot.hooks:
                    self._hook(slot)
                if active and not slot.bucket.sent:
                    self._send(slot.bucket)
            for handle, store in self.under_way:
                store(handle.wait())
        except BaseException as error:
            self.abandon()
            if isinstance(error, MismatchError) and len(_exchanges) > 1:
                raise MismatchError(f"{error}; {_NAMESAKES}") from None
            raise
        self._clear()

    def abandon(self) -> None:
        """Forgets the step. Operations that still run keep the old gradients to themselves."""
        for slot in self.slots.values():
            slot.parameter.grad = None
        self._clear()

    def _clear(self) -> None:
        self.pending, self.under_way = False, []
        self._names_sent.clear()
        for slot in self.slots.values():
            slot.passes, slot.sent, slot.bucket.missing, slot.bucket.sent = 0, None, None, False


def _unshare(grad: Tensor | None) -> Tensor | None:
    """Copies a gradient that views other memory: autograd would keep it as .grad while the backward pass still reads that memory."""
    return None if grad is None or grad._base is None else grad.clone()


def _gradient(slot: Slot) -> Tensor:
    """Returns the parameter's gradient, which is zero if this rank did not use it."""
    parameter = slot.parameter
    grad = parameter.grad
    if grad is None:
        grad = torch.zeros_like(parameter)
        grad = parameter.grad = grad.to_sparse(slot.sparse_dim) if slot.sparse_dim else grad
    elif grad.requires_grad:
        raise AssertionError(f"the gradient of {slot.name!r} has a graph of its own; use torch.autograd.grad for create_graph=True")
    slot.sparse_dim = grad.sparse_dim() if grad.is_sparse else 0
    return grad


def _store(slot: Slot, result: Tensor) -> None:
    grad = slot.parameter.grad
    if slot.sparse_dim:
        slot.parameter.grad = result if result.is_sparse else result.to_sparse(slot.sparse_dim)
    elif grad is not None and grad is not result:
        grad.copy_(result)


def _unhook(slot: Slot) -> None:
    slot.retired = True
    while slot.hooks:
        slot.hooks.pop().remove()


def _unhook_all(slots: dict[int, Slot]) -> None:
    for slot in slots.values():
        _unhook(slot)
