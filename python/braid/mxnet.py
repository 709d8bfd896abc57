"""Horovod's and BytePS's API for MXNet 1.9. Calls wait for their result. See docs/tensorflow.md."""

import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import mxnet as mx
import numpy as np

from . import _basics, _collectives
from ._arrays import Array
from ._basics import *  # noqa: F403
from ._basics import Average, ProcessSet, ReduceOp, Sum, global_process_set
from ._signals import allgather_object, barrier, broadcast_object
from ._terms import choose
from .errors import InvalidError

__all__ = [
    "Compression",
    "DistributedOptimizer",
    "DistributedTrainer",
    "allgather_object",
    "allreduce",
    "allreduce_",
    "barrier",
    "broadcast_object",
    "broadcast_parameters",
    "byteps_declare_tensor",
    "byteps_push_pull",
    "push_pull",
]
__all__ += _basics.__all__

NDArray: TypeAlias = Any


class Compression:
    """The dtype in which DistributedTrainer sends gradients."""

    none = None
    fp16 = np.float16


def _checked(tensor: NDArray) -> NDArray:
    if not isinstance(tensor, mx.nd.NDArray):
        raise TypeError(f"got a {type(tensor).__name__}; want an NDArray of MXNet")
    return tensor


def _in_place(collective: Callable[[list[Array]], object], tensors: Sequence[NDArray], sent_as: Any = None) -> None:
    """Runs one operation for each dtype, on copies, since MXNet's engine owns the tensors' memory."""
    arrays = [np.asarray(_checked(tensor).asnumpy(), sent_as) for tensor in tensors]
    for dtype in dict.fromkeys(array.dtype for array in arrays):
        collective([array for array in arrays if array.dtype == dtype])
    with mx.autograd.pause():
        for tensor, array in zip(tensors, arrays, strict=True):
            if tensor.stype != "default":
                mx.nd.array(array, dtype=tensor.dtype).tostype(tensor.stype).copyto(tensor)
            elif array.size:
                tensor[... if array.ndim else ()] = array


def allreduce_(
    tensor: NDArray,
    average: bool | None = None,
    name: str | None = None,
    priority: int = 0,
    prescale_factor: float = 1,
    postscale_factor: float = 1,
    process_set: ProcessSet = global_process_set,
    op: ReduceOp | None = None,
) -> NDArray:
    """Combines every rank's tensor in place, by default into their Average, and returns it."""
    op = choose(op, average)
    scales: Any = {"prescale_factor": prescale_factor, "postscale_factor": postscale_factor}
    _in_place(partial(_collectives.allreduce_, op=op, name=name, priority=priority, process_set=process_set, **scales), [tensor])
    return tensor


def allreduce(tensor: NDArray, *arguments: Any, **options: Any) -> NDArray:
    """Is allreduce_ on a copy."""
    with mx.autograd.pause():
        return allreduce_(_checked(tensor).copy(), *arguments, **options)


def byteps_push_pull(tensor: NDArray, version: int = 0, priority: int = 0, name: str | None = None, is_average: bool = True) -> NDArray:  # noqa: ARG001
    """Is an allreduce in place that is made on the cluster's shards, if it has any. As in BytePS, `version` is unused."""
    _in_place(partial(_collectives.push_pull_, op=Average if is_average else Sum, name=name, priority=priority), [tensor])
    return tensor


def push_pull(tensor: NDArray, *arguments: Any, **options: Any) -> NDArray:
    """Is byteps_push_pull on a copy."""
    with mx.autograd.pause():
        return byteps_push_pull(_checked(tensor).copy(), *arguments, **options)


def byteps_declare_tensor(name: str, **settings: object) -> None:
    """Does nothing, since names need no declaration."""
    if settings:
        raise InvalidError(f"declare {name!r}: BytePS's compressors are not offered for MXNet; leave out {', '.join(settings)}")


def broadcast_parameters(params: Any, root_rank: int = 0, prefix: str | None = None) -> None:
    """Gives a dict's or a ParameterDict's values the root's. A deferred parameter gets it when it is initialized."""
    if not isinstance(params, dict | mx.gluon.ParameterDict):
        raise TypeError(f"got a {type(params).__name__}; want a dict or a ParameterDict, such as net.collect_params()")
    _broadcast(sorted(params.items()), root_rank, prefix or "", global_process_set)


def _broadcast(named: Sequence[tuple[Any, Any]], root_rank: int, prefix: str, process_set: ProcessSet) -> None:
    def send(name: str, tensors: Sequence[NDArray]) -> None:
        _in_place(partial(_collectives.broadcast_, root_rank=root_rank, name=prefix + name, process_set=process_set), tensors)

    def initialize(name: str, param: Any, original: Callable[..., None], *arguments: Any) -> None:
        param._init_impl = original
        original(*arguments)
        send(name, param.list_data())

    ready: list[NDArray] = []
    for name, param in named:
        try:
            ready += param.list_data() if isinstance(param, mx.gluon.Parameter) else [param]
        except mx.gluon.parameter.DeferredInitializationError:
            # Gluon has no public hook for the end of a deferred initialization.
            param._init_impl = partial(initialize, str(name), param, param._init_impl)
    send("parameters", ready)


def _averager(predivide: float, name: str, process_set: ProcessSet) -> Callable[[list[Array]], object]:
    if not predivide > 0:
        raise InvalidError(f"gradient_predivide_factor is {predivide}; want a positive number")
    return partial(_collectives.allreduce_, name=name, prescale_factor=1 / predivide, postscale_factor=predivide, process_set=process_set)


class DistributedOptimizer(mx.optimizer.Optimizer):  # type: ignore[misc]
    """Wraps an optimizer, whose attributes it shares, so that it updates by the average of all ranks' gradients."""

    def __init__(
        self,
        optimizer: Any,
        gradient_predivide_factor: float = 1,
        num_groups: int = 0,  # noqa: ARG002
        process_set: ProcessSet = global_process_set,
    ) -> None:
        if not isinstance(optimizer, mx.optimizer.Optimizer) or isinstance(optimizer, DistributedOptimizer):
            raise TypeError(f"got {optimizer!r}; want a plain optimizer, such as mx.optimizer.create('sgd')")
        self.__dict__.update(
            _optimizer=optimizer, _set=process_set, _average=_averager(gradient_predivide_factor, "gradients", process_set)
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_optimizer"), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._optimizer, name, value)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return self._optimizer.create_state(index, weight)

    def create_state_multi_precision(self, index: Any, weight: NDArray) -> Any:
        return self._optimizer.create_state_multi_precision(index, weight)

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        self._optimizer.update(index, weight, self._averaged(index, grad), state)

    def update_multi_precision(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        self._optimizer.update_multi_precision(index, weight, self._averaged(index, grad), state)

    def _averaged(self, index: Any, grad: Any) -> Any:
        if self._set.included() is not False:
            # The version makes it an error if ranks update different parameters.
            average = partial(self._average, version=zlib.crc32(repr(index).encode()))
            _in_place(average, grad if isinstance(grad, list | tuple) else [grad])
        return grad


class DistributedTrainer(mx.gluon.Trainer):  # type: ignore[misc]
    """Is a Trainer that averages all ranks' gradients. As in BytePS, its first step broadcasts the parameters."""

    def __init__(
        self,
        params: Any,
        optimizer: Any,
        optimizer_params: dict[str, Any] | None = None,
        *,
        compression: Any = Compression.none,
        gradient_predivide_factor: float = 1,
        prefix: str | None = None,
        num_groups: int = 0,  # noqa: ARG002
        process_set: ProcessSet = global_process_set,
        root_rank: int | None = None,
    ) -> None:
        plain = optimizer._optimizer if isinstance(optimizer, DistributedOptimizer) else optimizer
        super().__init__(params, plain, optimizer_params, kvstore=None)
        if len(self._contexts or ()) > 1:
            raise InvalidError(f"the parameters are on {self._contexts}; want one context, and a rank for each")
        self._compression, self._prefix, self._set, self._root = compression, prefix or "", process_set, root_rank
        self._average = _averager(gradient_predivide_factor, f"{self._prefix}gradients", process_set)
        self._synchronized = False

    def _allreduce_grads(self) -> None:
        if self._set.included() is False:
            return
        if not self._synchronized:
            root = min(self._set.ranks, default=0) if self._root is None else self._root
            _broadcast(list(enumerate(self._params)), root, self._prefix, self._set)
            self._synchronized = True
        _in_place(self._average, [param.grad() for param in self._params if param.grad_req != "null"], self._compression)
