"""An optimizer whose rule runs on the shards. See docs/pytorch-shards.md."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from .._communicator import Communicator
from ..errors import InvalidError, RefusedError
from ..modes import Mode
from ..optim import Rule
from . import _rules
from ._model import Inventory, Model, on_host
from ._trainer import JobSettings, Trainer

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["AsyncOptimizer"]


class _Shared:
    """A parameter and its variable."""

    def __init__(self, communicator: Communicator, name: str, parameter: torch.Tensor, rule: Rule, mode: Mode | None) -> None:
        self._parameter = parameter
        self._rule = dataclasses.replace(rule, rate=rule.rate or 1)  # a warm-up may start at 0, which can only be set
        self._variable = communicator.dense(name, on_host(parameter).numpy(), self._rule, mode=mode)
        self._version = parameter._version

    def prepare(self, rule: Rule) -> None:
        """Passes on a new rate, and refuses changes that cannot reach the shards."""
        name = self._variable.name
        if self._parameter._version != self._version:
            raise InvalidError(
                f"the parameter {name!r} was changed in place, but the shards own its values; "
                "load weights before making the optimizer, or call its refresh() to drop the change"
            )
        if rule == self._rule:
            return
        if dataclasses.replace(rule, rate=self._rule.rate) != self._rule:
            raise InvalidError(
                f"the settings of {name!r} have changed from {self._rule} to {rule}, but on the shards only lr can; "
                "give all groups at the start, and give a cyclic scheduler cycle_momentum=False"
            )
        self._variable.set_rate(rule.rate)
        self._rule = rule

    def push(self) -> None:
        if (grad := self._parameter.grad) is not None:
            self._variable.push(on_host(grad.to_dense()).numpy())

    def pull(self) -> None:
        p = self._parameter.data  # which counts no change against other views of its memory
        if p.dtype == torch.float32 and p.device.type == "cpu" and p.is_contiguous():
            self._variable.pull(p.numpy())
        else:
            p.copy_(torch.from_numpy(self._variable.pull()))
        self._version = self._parameter._version


class AsyncOptimizer(Trainer):
    """Pushes a model's gradients to the shards, which apply the rule, and pulls its values.

    `optimizer` is a rule of braid.optim, or a torch.optim SGD, Adam, AdamW or Adagrad to take the rule from.
    `model` is a module, or its named parameters to leave its buffers out. It has the job's values on return.
    `mode` defaults to the communicator's. Without `communicator` one is made, from `settings` and the environment.
    """

    def __init__(
        self,
        optimizer: Rule | torch.optim.Optimizer,
        model: Model | None = None,
        *,
        mode: Mode | None = None,
        communicator: Communicator | None = None,
        **settings: Unpack[JobSettings],
    ) -> None:
        self._rule = optimizer if isinstance(optimizer, Rule) else None
        if isinstance(optimizer, Rule):
            inventory = Inventory(model, [])
            if not inventory.parameters:
                raise InvalidError("there are no parameters for the rule; pass a model that has some")
            optimizer = torch.optim.Optimizer(list(dict.fromkeys(inventory.parameters.values())), {"lr": optimizer.rate})
        elif isinstance(optimizer, torch.optim.Optimizer):
            _rules.translate(optimizer, optimizer.param_groups[0])
            _rules.refuse_state(optimizer.state)
            inventory = Inventory(model, optimizer.param_groups)
        else:
            raise TypeError(f"the first argument is a {type(optimizer).__name__}; want a rule of braid.optim or a torch.optim optimizer")
        self._shared: dict[torch.Tensor, _Shared] = {}
        super().__init__(optimizer, inventory, mode, communicator, settings)

    def _rule_of(self, group: dict[str, Any]) -> Rule:
        if self._rule is None:
            return _rules.translate(self._optimizer, group)
        if options := group.keys() & {"weight_decay", "momentum", "betas", "eps"}:
            raise InvalidError(
                f"a group sets {min(options)}, but under a rule of braid.optim it can set only lr; give a torch.optim optimizer"
            )
        return dataclasses.replace(self._rule, rate=float(group["lr"]))

    def _rules(self) -> dict[torch.Tensor, Rule]:
        return {p: rule for group in self.param_groups for rule in [self._rule_of(group)] for p in group["params"]}

    def _declare(self, parameters: dict[str, torch.Tensor]) -> None:
        rules, first = self._rules(), self._rule_of(self.param_groups[0])
        for name, p in parameters.items():
            self._shared[p] = _Shared(self.communicator, name, p, rules.get(p, first), self._mode)

    def _show(self) -> None:
        for shared in self._shared.values():
            shared.pull()

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        self._rule_of(self.defaults | param_group)  # a refusal must come before the group is taken in
        super().add_param_group(param_group)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Loads the groups' settings. The rule's state is on the shards, and in the communicator's checkpoints."""
        _rules.refuse_state(state_dict["state"])
        super().load_state_dict(state_dict)

    @torch.optim.Optimizer.profile_hook_step  # runs the step hooks
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Pushes the gradients, steps the communicator, and pulls the newest values that the mode gives."""
        self._share_new()
        with torch.enable_grad():
            loss = None if closure is None else closure()
        rules = {self._shared[p]: rule for p, rule in self._rules().items() if p in self._shared}
        for shared, rule in rules.items():  # after a push, a change of rate would make a round of its own
            shared.prepare(rule)
        refusals = []
        for shared in rules:
            try:
                shared.push()
            except RefusedError as error:  # the step goes on, so that a program that catches this stays in line
                refusals.append(error)
        self.communicator.step()
        # A scheduler of the wrapped optimizer looks for these, and else warns that it has not stepped.
        vars(self._optimizer).update(_opt_called=True, _step_count=1)
        for shared in rules:
            shared.pull()
        if refusals:
            raise refusals[0]
        return loss
