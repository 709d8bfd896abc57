"""Makes a Keras 3 optimizer combine the ranks' gradients before it applies them."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from .._basics import Average, ProcessSet, ReduceOp, global_process_set
from ..errors import InvalidError
from ._compression import Compression, Compressor
from ._gradients import Exchange
from ._graph import plain
from ._ops import Value


class _Accumulator:
    """Sums gradients locally. It is no part of the optimizer's variables, which are saved and broadcast."""

    def __init__(self, passes: int, average: bool) -> None:
        self._passes, self._divisor = passes, passes if average else 1
        self._sums: dict[int, tf.Variable] = {}
        with tf.init_scope():
            self._count = tf.Variable(0, dtype=tf.int64, trainable=False)

    def add(self, grads: Sequence[Value], variables: Sequence[Value]) -> None:
        for grad, variable in zip(grads, variables, strict=True):
            if grad is not None:
                if _key(variable) not in self._sums:
                    with tf.init_scope():
                        self._sums[_key(variable)] = tf.Variable(tf.zeros(variable.shape, grad.dtype), trainable=False)
                self._sums[_key(variable)].assign_add(tf.convert_to_tensor(grad))

    def end_pass(self, variables: Sequence[Value], step: Callable[[list[Value]], None]) -> None:
        """Calls `step` with the variables' sums, once in so many passes."""
        sums = [self._sums.get(_key(variable)) for variable in variables]

        def flush() -> None:
            step([None if total is None else total / self._divisor for total in sums])
            for total in self._sums.values():
                total.assign(tf.zeros_like(total))

        tf.cond(self._count.assign_add(1) % self._passes == 0, flush, lambda: None)


def _key(variable: Value) -> int:
    return id(variable.value if isinstance(variable, keras.Variable) else variable)


class _Distributed:
    """Marks an optimizer that has been wrapped."""


@plain
def DistributedOptimizer(
    optimizer: keras.optimizers.Optimizer,
    name: str | None = None,  # noqa: ARG001
    *,
    device_dense: str = "",  # noqa: ARG001
    device_sparse: str = "",  # noqa: ARG001
    compression: Compressor = Compression.none,
    sparse_as_dense: bool = False,
    gradient_predivide_factor: float = 1,
    op: ReduceOp = Average,
    backward_passes_per_step: int = 1,
    average_aggregated_gradients: bool = False,
    num_groups: int = 0,  # noqa: ARG001
    groups: object = None,  # noqa: ARG001
    process_set: ProcessSet = global_process_set,
) -> keras.optimizers.Optimizer:
    """Changes the optimizer in place, so that it keeps its state, and returns it. It is saved as the plain optimizer.

    With `backward_passes_per_step`, so many calls make one update, from the sum or the average of their gradients.
    """
    if not isinstance(optimizer, keras.optimizers.Optimizer):
        raise TypeError(f"got {optimizer!r}; want an optimizer of Keras 3, such as keras.optimizers.SGD()")
    if keras.backend.backend() != "tensorflow":
        raise InvalidError(f"Keras runs on {keras.backend.backend()}; set KERAS_BACKEND=tensorflow")
    if isinstance(optimizer, _Distributed):
        raise InvalidError("the optimizer is already distributed; wrap each optimizer once")
    if not isinstance(backward_passes_per_step, int) or backward_passes_per_step < 1:
        raise InvalidError(f"backward_passes_per_step is {backward_passes_per_step!r}; want a whole number, 1 or more")
    exchange = Exchange(compression, sparse_as_dense, op, gradient_predivide_factor, process_set)
    accumulator = _Accumulator(backward_passes_per_step, average_aggregated_gradients) if backward_passes_per_step > 1 else None
    base: Any = type(optimizer)

    @plain
    def apply(self: Any, grads: Sequence[Value], trainable_variables: Sequence[Value] | None = None) -> None:
        variables = None if trainable_variables is None else list(trainable_variables)
        if accumulator is None or not len(grads) or (variables is None and not self.built):  # Keras refuses the last
            base.apply(self, exchange(grads), variables)
            return
        if not self.built:  # which cannot wait for a branch of the graph
            with keras.name_scope(self.name, caller=self):
                self.build(variables)
            self.built = True
        self._check_variables_are_known(variables or ())
        accumulator.add(grads, variables or self._trainable_variables)
        accumulator.end_pass(self._trainable_variables, lambda sums: base.apply(self, exchange(sums)))

    def set_attribute(self: Any, attribute: str, value: object) -> None:
        # A LossScaleOptimizer clears this in the optimizer that it wraps, and would skip steps on some ranks only.
        if attribute == "loss_scale_factor" and value is None and attribute in vars(self):
            raise InvalidError(
                "ranks must agree on an overflow, so loss scaling goes inside: "
                "pass DistributedOptimizer(keras.optimizers.LossScaleOptimizer(optimizer))"
            )
        base.__setattr__(self, attribute, value)

    members = {"apply": apply, "__setattr__": set_attribute, "__module__": base.__module__}
    optimizer.__class__ = type(keras.saving.get_registered_name(base), (base, _Distributed), members)
    return optimizer
