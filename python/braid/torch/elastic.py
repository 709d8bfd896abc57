"""Training that goes on as ranks are lost and arrive. See docs/pytorch.md."""

from __future__ import annotations

import copy
import functools
import logging
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import torch

from .. import _basics
from .._signals import allgather_object, barrier
from ..errors import InvalidError, RankLostError, ResizedError, ShardLostError
from . import _gradients
from ._broadcast import share
from ._ops import allreduce_
from ._sampler import ElasticSampler

__all__ = ["ElasticSampler", "ObjectState", "State", "TorchState", "run"]

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S", bound="State")


class State:
    """What training goes back to after a loss, and what a newcomer gets. A subclass has save, restore and sync."""

    def __init__(self, bcast_object: object = None, get_rank: object = None) -> None:  # noqa: ARG002
        """Horovod's two arguments are not needed."""
        self.sync_root = 0  # under run, the first rank that has the newest commit
        self._commits = 0
        self._reset_callbacks: list[Callable[[], object]] = []

    def save(self) -> None:
        """Keeps a copy, on this rank."""
        raise NotImplementedError(f"{type(self).__name__} needs a save method")

    def restore(self) -> None:
        """Goes back to the copy."""
        raise NotImplementedError(f"{type(self).__name__} needs a restore method")

    def sync(self) -> None:
        """Gives every rank the values that the rank sync_root has."""
        raise NotImplementedError(f"{type(self).__name__} needs a sync method")

    def reset(self) -> None:
        """Is for a subclass to act on a new group, before the callbacks."""

    def register_reset_callbacks(self, callbacks: Iterable[Callable[[], object]]) -> None:
        """Has the survivors call these whenever the group has formed anew, before they sync."""
        self._reset_callbacks.extend(callbacks)

    def on_reset(self) -> None:
        """Calls reset and the callbacks."""
        self.reset()
        for callback in self._reset_callbacks:
            callback()

    def commit(self) -> None:
        """Saves, and lets newcomers in. Every rank calls it at the same point, between steps."""
        self._keep()
        # A rank that had joined has missed some commits.
        self._commits = int(allreduce_(torch.tensor(self._commits, device="cpu"), name="braid/commit_count", op=_basics.Max))
        self.check_host_updates()

    def check_host_updates(self) -> None:
        """Lets newcomers in, without the cost of a copy if there are none. Every rank calls it at the same point, between steps."""
        _basics.check_arrivals()

    def _keep(self) -> None:
        self.save()
        self._commits += 1

    def _agree(self) -> None:
        """Survivors may differ by a commit, and a newcomer has none."""
        commits = allgather_object(self._commits, "braid/commits")
        self.sync_root = commits.index(max(commits))
        self.sync()
        self.save()
        self._commits = max(*commits, 1)  # which a newcomer's own start never outranks


class ObjectState(State):
    """Has an attribute for each keyword, which it copies deeply and sends by pickle."""

    def __init__(self, bcast_object: object = None, get_rank: object = None, **values: Any) -> None:
        super().__init__(bcast_object, get_rank)
        if taken := [name for name in values if name in vars(self) or hasattr(ObjectState, name)]:
            raise InvalidError(f"a state has {taken} of its own; choose other names")
        vars(self).update(values)
        self._names = list(values)
        ObjectState.save(self)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

    def _loads(self, value: object) -> bool:  # noqa: ARG002
        """Reports whether a value stays the same object, and is changed through load_state_dict."""
        return False

    def _contents(self) -> dict[str, tuple[bool, Any]]:
        values = {name: getattr(self, name) for name in self._names}
        return {name: (True, value.state_dict()) if self._loads(value) else (False, value) for name, value in values.items()}

    def _fill(self, contents: dict[str, tuple[bool, Any]]) -> None:
        for name, (loads, content) in contents.items():
            value: Any = getattr(self, name, None)
            if not loads:
                setattr(self, name, content)
            elif self._loads(value):
                value.load_state_dict(content)
            else:
                raise InvalidError(f"the state's {name} is {value!r}, and cannot load a state_dict; make it on every rank before training")

    def save(self) -> None:
        self._saved = copy.deepcopy(self._contents())
        self._objects = {name: getattr(self, name) for name, (loads, _) in self._saved.items() if loads}

    def restore(self) -> None:
        vars(self).update(self._objects)
        self._fill(copy.deepcopy(self._saved))  # an optimizer would keep the tensors that it loads, and change them

    def sync(self) -> None:
        # The root loads too, which makes its sampler divide the data anew.
        self._fill(share(self._contents(), self.sync_root, "braid/state"))


class TorchState(ObjectState):
    """Is an ObjectState that keeps in place whatever has a state_dict: models, optimizers, samplers, schedulers and so on."""

    def __init__(self, model: torch.nn.Module | None = None, optimizer: torch.optim.Optimizer | None = None, **values: Any) -> None:
        super().__init__(model=model, optimizer=optimizer, **values)

    def _loads(self, value: object) -> bool:
        return hasattr(value, "state_dict") and hasattr(value, "load_state_dict")


def run(func: Callable[Concatenate[S, P], R]) -> Callable[Concatenate[S, P], R]:
    """Decorates a function of a state, which is then called anew after each loss or arrival, until it has returned on all ranks."""

    @functools.wraps(func)
    def train(state: S, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if not isinstance(state, State):
            raise TypeError(f"the first argument is a {type(state).__name__}; want a State, such as a TorchState")
        state.save()
        again = False
        while True:
            try:
                if again:
                    state.on_reset()
                state._agree()
                result = func(state, *args, **kwargs)
                barrier()  # a rank that left sooner would be missed by those that still need it
                return result
            except ResizedError:
                state._keep()  # nothing was lost, so the steps since the last commit stand
                lost = False
            except (RankLostError, ShardLostError) as error:
                logging.getLogger("braid").warning("braid: forming the group anew, and going back to the last commit: %s", str(error))
                lost = True
            _basics.reform()  # first, since it ends the operations that could still write to the state
            _gradients.abandon_all()
            if lost:
                state.restore()
            again = True

    return train
