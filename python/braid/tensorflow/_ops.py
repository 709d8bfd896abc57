"""Collectives on tensors, with Horovod's gradients. The arguments for devices and name scopes have no effect."""

# ruff: noqa: ARG001

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from .. import _basics, _collectives
from .._arrays import Array
from .._basics import Average, ProcessSet, ReduceOp, Sum, global_process_set
from .._terms import choose
from ..errors import InvalidError
from ._compression import Compression, Compressor
from ._graph import Collective, plain, run

# A tensor, a variable, anything that converts to a tensor, or IndexedSlices where a function says so.
Value: TypeAlias = Any
Tensors: TypeAlias = list[tf.Tensor]


def by_dtype(function: Callable[[Tensors], Tensors], tensors: Tensors) -> Tensors:
    """Calls a function once for each dtype, and returns its results in the tensors' order."""
    groups: dict[tf.DType, Tensors] = {}
    for tensor in tensors:
        groups.setdefault(tensor.dtype, []).append(tensor)
    results = {dtype: iter(function(group)) for dtype, group in groups.items()}
    return [next(results[tensor.dtype]) for tensor in tensors]


def _differentiable(
    forward: Callable[[], tuple[Tensors, tf.Tensor]], backward: Callable[[Tensors, tf.Tensor], Tensors], tensors: Tensors
) -> Tensors:
    if not (tensors[0].dtype.is_floating or tensors[0].dtype.is_complex):
        return forward()[0]

    def both(*_: tf.Tensor) -> tuple[Tensors, Callable[..., Tensors]]:
        results, ticket = forward()

        def gradient(*upstream: Value) -> Tensors:
            pairs = zip(upstream, results, strict=True)
            return backward([tf.zeros_like(result) if grad is None else tf.convert_to_tensor(grad) for grad, result in pairs], ticket)

        return results, gradient

    return list(tf.custom_gradient(both)(*tensors))


def _reduce(collective: Collective, process_set: ProcessSet, tensors: Tensors, forward: tf.Tensor | None = None) -> Tensors:
    return _differentiable(partial(run, collective, tensors, process_set, forward), partial(_reduce, collective, process_set), tensors)


def _gather(collective: Collective, process_set: ProcessSet, tensors: Tensors) -> Tensors:
    shapes = [None if tensor.shape.rank is None else [None, *tensor.shape[1:]] for tensor in tensors]

    def backward(grads: Tensors, ticket: tf.Tensor) -> Tensors:
        means = _reduce(_collectives.allreduce, process_set, grads, ticket)
        own = tf.stack([tf.concat([tf.shape(tensor), [1]], 0)[0] for tensor in tensors])
        (starts,), _ = run(_rows_before, [own], process_set, ticket)
        return [tf.reshape(means[i][starts[i] : starts[i] + own[i]], tf.shape(tensor)) for i, tensor in enumerate(tensors)]

    return _differentiable(partial(run, collective, tensors, process_set, None, shapes), backward, tensors)


def _rows_before(arrays: list[Array], **options: Any) -> list[Array]:
    rows = _collectives.allgather(arrays[0][None], **options)
    return [rows[: options["process_set"].rank()].sum(0, np.int32)]


def reduce_all(
    values: Sequence[Value],
    op: ReduceOp,
    compression: Compressor,
    process_set: ProcessSet,
    prescale: float = 1,
    postscale: float = 1,
    *,
    reduce: Collective = _collectives.allreduce,
    gather: Collective = _collectives.allgather,
) -> list[Value]:
    """Reduces tensors in one operation for each dtype, and gathers IndexedSlices likewise."""
    sparse = [value for value in values if isinstance(value, tf.IndexedSlices)]
    if sparse and op not in (Sum, Average):
        raise InvalidError(f"IndexedSlices have only a Sum or an Average, not {op!r}; use tf.convert_to_tensor or sparse_as_dense=True")
    packed = [compression.compress(tf.convert_to_tensor(value)) for value in values if not isinstance(value, tf.IndexedSlices)]
    reduce = partial(reduce, op=op, prescale_factor=prescale, postscale_factor=postscale)
    reduced = by_dtype(partial(_reduce, reduce, process_set), [tensor for tensor, _ in packed])
    dense = (compression.decompress(tensor, context) for tensor, (_, context) in zip(reduced, packed, strict=True))
    parts = [tf.convert_to_tensor(part) for value in sparse for part in (value.values, value.indices)]
    gathered = iter(by_dtype(partial(_gather, gather, process_set), parts))

    def slices(value: tf.IndexedSlices) -> tf.IndexedSlices:
        rows, indices = next(gathered), next(gathered)
        if prescale * postscale != 1:
            rows = tf.cast(tf.cast(rows, tf.complex128 if rows.dtype.is_complex else tf.float64) * (prescale * postscale), rows.dtype)
        if op == Average:
            # A graph may outlive a change of size, so it asks each time.
            size = tf.cast(tf.ensure_shape(tf.numpy_function(lambda: np.int32(process_set.group().size), [], tf.int32), ()), rows.dtype)
            rows = rows // size if rows.dtype.is_integer else rows / size
        return tf.IndexedSlices(rows, indices, value.dense_shape)

    return [slices(value) if isinstance(value, tf.IndexedSlices) else next(dense) for value in values]


@plain
def allreduce(
    tensor: Value,
    average: bool | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Compressor = Compression.none,
    op: ReduceOp | None = None,
    prescale_factor: float = 1,
    postscale_factor: float = 1,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
    ignore_name_scope: bool = False,
) -> Value:
    """Returns every rank's tensor or IndexedSlices combined, by default their Average."""
    return grouped_allreduce([tensor], average, "", "", compression, op, prescale_factor, postscale_factor, process_set, name=name)[0]


@plain
def grouped_allreduce(
    tensors: Sequence[Value],
    average: bool | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Compressor = Compression.none,
    op: ReduceOp | None = None,
    prescale_factor: float = 1,
    postscale_factor: float = 1,
    process_set: ProcessSet = global_process_set,
    ignore_name_scope: bool = False,
    name: str | None = None,
) -> list[Value]:
    """Is allreduce of each tensor, in one operation for each dtype."""
    reduce, gather = partial(_collectives.allreduce, name=name), partial(_collectives.allgather, name=name)
    scales = prescale_factor, postscale_factor
    return reduce_all(list(tensors), choose(op, average), compression, process_set, *scales, reduce=reduce, gather=gather)


@plain
def push_pull(
    tensor: Value,
    scope: str = "",
    average: bool | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Compressor = Compression.none,
    op: ReduceOp | None = None,
    enable_async: bool = False,
    *,
    name: str | None = None,
    priority: int = 0,
    version: int = 0,
    is_average: bool | None = None,
) -> Value:
    """Is an allreduce whose Sum or Average is made on the cluster's shards, if it has any."""
    if enable_async:
        raise InvalidError("push_pull is always synchronous; for async training, use braid.Communicator with mode=Async()")
    reduce = partial(_collectives.push_pull, name=name, priority=priority, version=version)
    average = average if is_average is None else is_average
    return reduce_all([tensor], choose(op, average), compression, global_process_set, reduce=reduce)[0]


@plain
def allgather(
    tensor: Value, name: str | None = None, ignore_name_scope: bool = False, process_set: ProcessSet = global_process_set
) -> tf.Tensor:
    """Returns every rank's rows, in rank order. Their numbers may differ."""
    return _gather(partial(_collectives.allgather, name=name), process_set, [tf.convert_to_tensor(tensor)])[0]


@plain
def broadcast(
    tensor: Value, root_rank: int, name: str | None = None, ignore_name_scope: bool = False, process_set: ProcessSet = global_process_set
) -> tf.Tensor:
    """Returns the root's tensor."""
    tensors = [tf.convert_to_tensor(tensor)]

    def backward(grads: Tensors, ticket: tf.Tensor) -> Tensors:
        means = _reduce(_collectives.allreduce, process_set, grads, ticket)
        return means if _basics.rank() == root_rank else [tf.zeros_like(means[0])]

    collective = partial(_collectives.broadcast, root_rank=root_rank, name=name or None)
    return _differentiable(partial(run, collective, tensors, process_set), backward, tensors)[0]


@plain
def broadcast_variables(
    variables: Iterable[Value], root_rank: int, process_set: ProcessSet = global_process_set, inplace: bool = False, *, scope: str = ""
) -> None:
    """Gives TensorFlow's or Keras's variables the root's values."""
    variables = list(variables)
    for variable in variables:
        if not hasattr(variable, "assign"):
            raise TypeError(f"got a {type(variable).__name__}; want variables, or use broadcast for a tensor")
    collective = partial(_collectives.broadcast, root_rank=root_rank, name="variables")
    values = by_dtype(lambda group: run(collective, group, process_set)[0], [tf.convert_to_tensor(variable) for variable in variables])
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
