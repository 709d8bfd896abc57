"""What the optimizers that train through shards have in common."""

from __future__ import annotations

import os
import weakref
from typing import Any

import torch

from .._calls import constants
from .._communicator import Communicator, Settings
from .._network import Seeds
from ..errors import InvalidError
from ..modes import Mode
from . import _buffers
from ._model import Groups, Inventory

# The communicators that optimizers step, and of those the ones that they made, with their jobs.
_stepped: weakref.WeakSet[Communicator] = weakref.WeakSet()
_made: dict[Communicator, str] = {}


class JobSettings(Settings, total=False):
    """For the communicator that an optimizer makes."""

    seeds: Seeds
    job: str


def _forget_stopped() -> None:
    for communicator in list(_made):
        if not communicator.is_running():
            _made.pop(communicator, None)


def has_made_other(communicator: Communicator) -> bool:
    """Reports whether an optimizer steps a communicator that it made, and none steps this one."""
    if not _made or communicator in _stepped:
        return False
    _forget_stopped()
    return bool(_made)


def _launched() -> int:
    if os.environ.get("BRAID_ELASTIC") == "1" and os.environ.get("BRAID_RESTART", "0") != "0":
        return 1  # the others of a replacement may have finished
    return next((int(size) for name in constants()["size_variables"] if (size := os.environ.get(name, "")).isdecimal()), 1)


def _make(mode: Mode | None, settings: JobSettings) -> tuple[Communicator, str]:
    job = settings.get("job") or "default"
    _forget_stopped()
    if (settings.get("seeds") or os.environ.get("BRAID_SEEDS")) and job in _made.values():
        raise InvalidError(
            f"another optimizer has made this process a trainer of the job {job!r}, and the two would wait for each other; "
            "pass communicator=other.communicator, or stop that first"
        )
    settings.setdefault("min_trainers", _launched())
    return Communicator(mode=mode, **settings), job


class Trainer(torch.optim.Optimizer):
    """An optimizer that stands for another, and whose model is a job's."""

    # GradScaler would hand a fused optimizer's scale to the wrapper, where nothing reads it.
    _step_supports_amp_scaling = False

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        inventory: Inventory,
        mode: Mode | None,
        communicator: Communicator | None,
        settings: JobSettings,
    ) -> None:
        # Optimizer.__init__ would make groups and state, and those are the wrapped optimizer's.
        if unknown := settings.keys() - JobSettings.__annotations__.keys():
            raise TypeError(
                f"{type(self).__name__} takes no {min(unknown)!r}; give the model second, then settings of the mode or communicator"
            )
        if communicator is not None and not isinstance(communicator, Communicator):
            raise TypeError(f"the communicator is a {type(communicator).__name__}; want a braid.Communicator")
        if communicator is not None and settings:
            raise InvalidError(f"{', '.join(settings)} cannot change a communicator that exists; give that to braid.Communicator")
        self._optimizer, self._inventory, self._mode = optimizer, inventory, mode
        parameters = inventory.take_new(self.param_groups)
        self.communicator, job = _make(mode, settings) if communicator is None else (communicator, None)
        try:
            self._declare(parameters)
            self._buffers = _buffers.declare(self.communicator, inventory.buffers)
            if not self.communicator.is_running():
                self.communicator.start()
            self.refresh()
        except BaseException:
            if job is not None:
                self.communicator.stop()
            raise
        _stepped.add(self.communicator)
        if job is not None:
            _made[self.communicator] = job

    def _declare(self, parameters: dict[str, torch.Tensor]) -> None:
        """Makes variables of parameters."""
        raise NotImplementedError

    def _collect(self) -> None:
        """Lets the communicator see what the program has done to the parameters."""

    def _show(self) -> None:
        """Lets the parameters show what the communicator has."""
        raise NotImplementedError

    def _share_new(self) -> None:
        if parameters := self._inventory.take_new(self.param_groups):
            self._declare(parameters)
            self.refresh()

    def refresh(self) -> None:
        """Gives the model what the shards hold now, such as after a restore or when serving. It waits for no trainer."""
        self._collect()
        try:
            self.communicator.refresh()
        finally:
            self._show()
        for buffer in self._buffers:
            buffer.read()

    def barrier(self) -> None:
        """Waits until all trainers have called this. They then have the same model, with the mean of their buffers."""
        self._collect()
        try:
            self.communicator.barrier("braid.torch")
            _buffers.average(self.communicator, self._buffers)
        finally:
            self._show()

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Adds a group, whose parameters take the job's values if they are new. Every trainer must add it."""
        self._optimizer.add_param_group(param_group)
        try:
            self._share_new()
        except (TypeError, InvalidError):
            self.param_groups.pop()
            raise

    def zero_grad(self, *args: Any, **kwargs: Any) -> None:
        self._optimizer.zero_grad(*args, **kwargs)

    def state_dict(self) -> dict[str, Any]:
        return self._optimizer.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._optimizer.load_state_dict(state_dict)

    @property
    def param_groups(self) -> Groups:
        return self._optimizer.param_groups

    @param_groups.setter
    def param_groups(self, groups: Groups) -> None:
        self._optimizer.param_groups = groups

    @property
    def state(self) -> Any:
        return self._optimizer.state

    @state.setter
    def state(self, state: Any) -> None:
        self._optimizer.state = state

    def __getattr__(self, name: str) -> Any:
        if name == "_optimizer":
            raise AttributeError(name)
        return getattr(self._optimizer, name)

    def __getstate__(self) -> dict[str, Any]:
        raise TypeError(f"a {type(self).__name__} belongs to one process, and cannot be pickled or copied; save its state_dict()")
