"""Collectives that carry no tensor. Called as they are, they would run only while a function is traced."""

from typing import Any

import numpy as np
import tensorflow as tf

from .. import _signals
from .._basics import ProcessSet, global_process_set
from ..errors import InvalidError
from ._graph import in_order, plain


@plain
def barrier(process_set: ProcessSet = global_process_set) -> None:
    """Returns once every rank has called it."""

    def wait() -> list[Any]:
        _signals.barrier(process_set)
        return [np.True_]

    in_order(wait, [], [tf.TensorSpec((), tf.bool)])


@plain
def join() -> tf.Tensor:
    """Lets the others go on without this rank until all have joined, and returns the rank that made most calls."""
    return in_order(lambda: [np.int32(_signals.join())], [], [tf.TensorSpec((), tf.int32)])[0]


def _refuse_graph(what: str) -> None:
    if not tf.executing_eagerly():
        raise InvalidError(f"{what} moves Python objects, which a graph does not have; call it outside tf.function")


@plain
def broadcast_object(obj: Any, root_rank: int = 0, *, name: str | None = None, process_set: ProcessSet = global_process_set) -> Any:
    """Returns the root's object, by pickle."""
    _refuse_graph("broadcast_object")
    return _signals.broadcast_object(obj, root_rank, name, process_set)


@plain
def allgather_object(obj: Any, *, name: str | None = None, process_set: ProcessSet = global_process_set) -> list[Any]:
    """Returns every rank's object, by pickle."""
    _refuse_graph("allgather_object")
    return _signals.allgather_object(obj, name, process_set)
