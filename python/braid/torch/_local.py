"""Wrappers that make any optimizer train by GeoSGD or DiLoCo. See docs/pytorch-shards.md."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any, Literal

import torch

from .._communicator import Communicator
from ..modes import DiLoCo, Geo
from ..optim import SGD, Momentum
from ._mirror import Mirror
from ._model import Inventory, Model
from ._trainer import JobSettings, Trainer

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["DiLoCoOptimizer", "GeoOptimizer"]


class _LocalOptimizer(Trainer):
    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        model: Model | None,
        mode: Geo | DiLoCo,
        communicator: Communicator | None,
        settings: JobSettings,
    ) -> None:
        if not isinstance(optimizer, torch.optim.Optimizer) or isinstance(optimizer, Trainer):
            raise TypeError(f"the first argument is a {type(optimizer).__name__}; want a torch.optim optimizer that is not yet wrapped")
        shared = getattr(communicator, "mode", None)
        if isinstance(shared, Geo | DiLoCo) and shared.kind == mode.kind:
            mode = dataclasses.replace(shared, **{name: value for name, value in vars(mode).items() if value is not None})
        self._mirrors: list[Mirror] = []
        super().__init__(optimizer, Inventory(model, optimizer.param_groups), mode, communicator, settings)

    def _declare(self, parameters: dict[str, torch.Tensor]) -> None:
        for name, parameter in parameters.items():
            mirror = Mirror(name, parameter)
            self.communicator.attach(name, mirror.host.numpy(), mode=self._mode)
            self._mirrors.append(mirror)

    def _collect(self) -> None:
        for mirror in self._mirrors:
            mirror.collect()

    def _show(self) -> None:
        for mirror in self._mirrors:
            mirror.show()

    def step(self, *args: Any, **kwargs: Any) -> Any:
        """Steps the wrapped optimizer, and then the communicator, which may add what other trainers did."""
        self._share_new()
        loss = self._optimizer.step(*args, **kwargs)
        self._collect()
        try:
            self.communicator.step()
        finally:
            self._show()  # a refusal puts values back
        return loss


class GeoOptimizer(_LocalOptimizer):
    """Lets an optimizer train this trainer's copy of a model, whose movement is exchanged in the background.

    `model` is a module, or its named parameters to leave its buffers out. It has the job's values on return.
    The next arguments are braid.Geo's. Without `communicator` one is made, from `settings` and the environment.
    """

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        model: Model | None = None,
        *,
        steps: int | None = None,
        max_steps: int | None = None,
        combine: Literal["overlap", "blend", "leap", "paddle", "sum"] | None = None,
        communicator: Communicator | None = None,
        **settings: Unpack[JobSettings],
    ) -> None:
        super().__init__(optimizer, model, Geo(steps, max_steps, combine), communicator, settings)


class DiLoCoOptimizer(_LocalOptimizer):
    """Is GeoOptimizer in rounds, whose mean movement is the gradient of an outer rule. It takes braid.DiLoCo's arguments."""

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        model: Model | None = None,
        *,
        steps: int | None = None,
        fragments: int | None = None,
        quorum: int | None = None,
        grace: float | None = None,
        outer: SGD | Momentum | None = None,
        communicator: Communicator | None = None,
        **settings: Unpack[JobSettings],
    ) -> None:
        super().__init__(optimizer, model, DiLoCo(steps, fragments, quorum, grace, outer), communicator, settings)
