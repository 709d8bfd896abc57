"""Horovod's callbacks for Model.fit."""

# ruff: noqa: ARG002

import warnings
from typing import Any, TypeAlias

import keras
import numpy as np

from ..._basics import size
from ..._signals import allgather_object
from ...errors import InvalidError
from .._ops import broadcast_variables

__all__ = ["BroadcastGlobalVariablesCallback", "LearningRateWarmupCallback", "MetricAverageCallback"]

Logs: TypeAlias = dict[str, Any] | None


class BroadcastGlobalVariablesCallback(keras.callbacks.Callback):  # type: ignore[misc]
    """Gives every rank the root's weights and optimizer state when training starts."""

    def __init__(self, root_rank: int = 0, device: str = "") -> None:
        super().__init__()
        self.root_rank = root_rank
        self._done = False

    def on_train_begin(self, logs: Logs = None) -> None:
        self._done = False
        weights = self.model.weights
        if len(set(allgather_object(len(weights), "weights"))) == 1:
            broadcast_variables(weights, self.root_rank)

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        # Only now are the model and the optimizer sure to have all their variables.
        if not self._done:
            broadcast_variables([*self.model.weights, *getattr(self.model.optimizer, "variables", ())], self.root_rank)
            self._done = True


class MetricAverageCallback(keras.callbacks.Callback):  # type: ignore[misc]
    """Averages each epoch's metrics over the ranks that have them. List it before the callbacks that read them."""

    def __init__(self, device: str = "") -> None:
        super().__init__()

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        logs = {} if logs is None else logs
        arrays = {key: np.asarray(value) for key, value in logs.items()}
        everyone = allgather_object({key: array for key, array in arrays.items() if array.dtype.kind not in "OSU"}, "metrics")
        for key in dict.fromkeys(key for metrics in everyone for key in metrics):
            mean = np.mean([metrics[key].astype(np.float64) for metrics in everyone if key in metrics], axis=0)
            logs[key] = mean if mean.ndim else float(mean)


class LearningRateWarmupCallback(keras.callbacks.Callback):  # type: ignore[misc]
    """Raises the learning rate, batch by batch, from initial_lr / size() to initial_lr. Momentum is not corrected."""

    def __init__(
        self,
        initial_lr: float,
        warmup_epochs: float = 5,
        momentum_correction: bool = False,
        steps_per_epoch: int | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__()
        if momentum_correction:
            warnings.warn("braid's warm-up does not correct momentum", stacklevel=2)
        if not warmup_epochs > 0:
            raise InvalidError(f"warmup_epochs is {warmup_epochs}; want a positive number, or leave the callback out")
        self._rate, self._epochs, self._steps, self._verbose = initial_lr, warmup_epochs, steps_per_epoch, verbose
        self._epoch = 0

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._epoch = epoch

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        if self._epoch < self._epochs:
            steps = self._steps or self.params.get("steps")
            if not steps:
                raise InvalidError("the warm-up needs the length of an epoch; pass steps_per_epoch")
            done = min(1, (self._epoch + (batch + 1) / steps) / self._epochs)
            self.model.optimizer.learning_rate = self._rate * (done + (1 - done) / size())

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if epoch < self._epochs <= epoch + 1:
            self.model.optimizer.learning_rate = self._rate
            if self._verbose:
                print(f"\nEpoch {epoch + 1}: the learning rate has warmed up to {self._rate:g}")
