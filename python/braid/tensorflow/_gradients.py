"""Combines the ranks' gradients, for a tape or an optimizer."""

import dataclasses
import zlib
from collections.abc import Sequence
from functools import partial
from typing import Any

import tensorflow as tf

from .. import _collectives
from .._arrays import Array
from .._basics import Average, ProcessSet, ReduceOp, global_process_set
from ..errors import InvalidError, MismatchError
from ._compression import Compression, Compressor
from ._graph import Collective, plain
from ._ops import Value, reduce_all


@dataclasses.dataclass(frozen=True)
class Exchange:
    """How gradients are combined."""

    compression: Compressor
    sparse_as_dense: bool
    op: ReduceOp
    predivide: float
    process_set: ProcessSet

    def __post_init__(self) -> None:
        if not self.predivide > 0 or (self.predivide != 1 and self.op != Average):
            raise InvalidError(f"gradient_predivide_factor is {self.predivide}; want a positive number, and 1 unless the op is Average")

    def __call__(self, grads: Sequence[Value]) -> list[Value]:
        """Returns the combined gradients. None stays None."""
        if self.process_set.included() is False:
            return list(grads)
        if self.sparse_as_dense:
            grads = [tf.convert_to_tensor(grad) if isinstance(grad, tf.IndexedSlices) else grad for grad in grads]
        # Shapes alone would not show that ranks lack different gradients.
        pattern = zlib.crc32(bytes(0 if grad is None else 2 if isinstance(grad, tf.IndexedSlices) else 1 for grad in grads))
        reduce, gather = (partial(_compared, collective, pattern) for collective in (_collectives.allreduce, _collectives.allgather))
        present = [grad for grad in grads if grad is not None] or [tf.zeros(0)]
        scales = 1 / self.predivide, self.predivide
        combined = iter(reduce_all(present, self.op, self.compression, self.process_set, *scales, reduce=reduce, gather=gather))
        return [None if grad is None else next(combined) for grad in grads]


def _compared(collective: Collective, pattern: int, arrays: list[Array], **options: Any) -> Sequence[Array]:
    try:
        return collective(arrays, **{"name": "gradients", "version": pattern} | options)
    except MismatchError as error:
        raise MismatchError(f"{error}; ranks must have the same variables, and agree on which gradients are None or sparse") from None


class DistributedGradientTape:
    """Wraps a tf.GradientTape, so that `gradient` combines all ranks' gradients. Devices and groups have no effect."""

    def __init__(
        self,
        gradtape: tf.GradientTape,
        device_dense: str = "",  # noqa: ARG002
        device_sparse: str = "",  # noqa: ARG002
        compression: Compressor = Compression.none,
        sparse_as_dense: bool = False,
        op: ReduceOp = Average,
        gradient_predivide_factor: float = 1,
        num_groups: int = 0,  # noqa: ARG002
        groups: object = None,  # noqa: ARG002
        process_set: ProcessSet = global_process_set,
    ) -> None:
        if not isinstance(gradtape, tf.GradientTape):
            raise TypeError(f"got a {type(gradtape).__name__}; want a tf.GradientTape")
        self._tape = gradtape
        self._exchange = Exchange(compression, sparse_as_dense, op, gradient_predivide_factor, process_set)

    @plain
    def gradient(self, target: Any, sources: Any, output_gradients: Any = None, unconnected_gradients: Any = "none") -> Any:
        """Is tf.GradientTape.gradient, combined over the ranks."""
        grads = self._tape.gradient(target, sources, output_gradients, unconnected_gradients)
        return tf.nest.pack_sequence_as(grads, self._exchange(tf.nest.flatten(grads)))

    def __enter__(self) -> "DistributedGradientTape":
        self._tape.__enter__()
        return self

    def __exit__(self, *failure: object) -> None:
        self._tape.__exit__(*failure)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_tape"), name)
