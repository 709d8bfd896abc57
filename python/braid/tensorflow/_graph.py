"""Runs a blocking collective on tensors: at once in eager mode, and in the program's order in a graph.

Calls match by their order, so nothing depends on how often a rank has traced a function.
"""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
import tensorflow as tf

from .._arrays import Array
from .._basics import ProcessSet
from ..errors import InvalidError, MismatchError
from ._interrupts import interruptible

F = TypeVar("F", bound=Callable[..., Any])
# A function of the array API. It takes a list of arrays and the options, and returns new arrays.
Collective: TypeAlias = Callable[..., Sequence[Array]]

_calls: collections.Counter[int | None] = collections.Counter()  # by process set, without those for gradients


def plain(function: F) -> F:
    """Keeps AutoGraph from rewriting a function and all that it calls."""
    return cast(F, tf.autograph.experimental.do_not_convert(function))


@functools.cache
def _turn() -> tf.Variable:
    # Made late, since TensorFlow's threads and devices cannot be set once a variable exists.
    with tf.init_scope(), tf.device("CPU"):
        return tf.Variable(False, trainable=False, name="braid_turn")


def _turn_in(graph: tf.Graph) -> tf.Tensor:
    # The gradient of a branch or a loop can capture only a tensor of the graph around it.
    return graph.capture(_turn_in(graph.outer_graph) if hasattr(graph, "_forward_graph") else _turn().handle)


def in_order(function: Callable[..., Sequence[Any]], tensors: Sequence[tf.Tensor], specs: Sequence[tf.TensorSpec]) -> list[tf.Tensor]:
    """Calls a function of arrays after every such call that the program made earlier. It is never pruned."""
    if tf.executing_eagerly():
        results = function(*(tensor.numpy() for tensor in tensors))
        return [tf.convert_to_tensor(result, spec.dtype) for result, spec in zip(results, specs, strict=True)]
    if not tf.compat.v1.executing_eagerly_outside_functions():
        raise InvalidError("braid does not run in TensorFlow 1's sessions; leave eager execution on, and use tf.function")
    if tf.__internal__.get_enclosing_xla_context() is not None:
        raise InvalidError("XLA cannot compile braid's operations; pass jit_compile=False to the tf.function or Model.compile around them")
    # TensorFlow orders the writes to a variable, even across nested functions, branches and loops.
    # It does not in the graph that it derives for an outer tape, so each call also follows the graph's last.
    graph = tf.compat.v1.get_default_graph()
    write = functools.partial(tf.raw_ops.AssignVariableOp, resource=_turn_in(graph), value=True)
    with tf.control_dependencies([write(), *getattr(graph, "_braid_last", ())]):
        outputs = tf.numpy_function(interruptible(function), tensors, [spec.dtype for spec in specs], stateful=True, name="braid")
    with tf.control_dependencies(outputs):
        graph._braid_last = [write()]
    for output, spec in zip(outputs, specs, strict=True):
        output.set_shape(spec.shape)
    return list(outputs)


def run(
    collective: Collective,
    tensors: Sequence[tf.Tensor],
    process_set: ProcessSet,
    forward: tf.Tensor | None = None,
    shapes: Sequence[tf.TensorShape] | None = None,
) -> tuple[list[tf.Tensor], tf.Tensor]:
    """Returns the results, and a ticket. The call that makes their gradient passes that as `forward`."""

    def call(*arrays: Array) -> list[Any]:
        _calls[process_set.process_set_id] += 1
        return [*collective(list(arrays), process_set=process_set), np.int64(_calls[process_set.process_set_id])]

    def call_backward(ticket: Array, *arrays: Array) -> list[Any]:
        # Nothing orders the gradients of two nested functions under an outer tape, so ranks compare which call each is for.
        age = _calls[process_set.process_set_id] - int(ticket)
        try:
            return [*collective(list(arrays), process_set=process_set, name="gradient", version=age), np.int64(ticket)]
        except MismatchError as error:
            raise MismatchError(
                f"{error}; every rank must take the same gradients in the same order, so open the tape inside the tf.function"
            ) from None

    specs = [tf.TensorSpec(tensor.shape if shapes is None else shapes[i], tensor.dtype) for i, tensor in enumerate(tensors)]
    specs.append(tf.TensorSpec((), tf.int64))
    *results, ticket = in_order(call, tensors, specs) if forward is None else in_order(call_backward, [forward, *tensors], specs)
    return results, ticket
