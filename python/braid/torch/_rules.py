"""Translates torch.optim's optimizers into the shards' rules: exactly, or not at all."""

from typing import Any

import torch

from .. import optim
from ..errors import InvalidError

_REMEDY = "or use GeoOptimizer or DiLoCoOptimizer, which run any optimizer"


def translate(optimizer: torch.optim.Optimizer, group: dict[str, Any]) -> optim.Rule:
    """Returns the rule that does what the optimizer would do to a group."""
    kind = type(optimizer)  # a subclass may step in any way
    if kind not in (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW, torch.optim.Adagrad):
        raise InvalidError(
            f"the shards have no rule for {kind.__name__}; give SGD, Adam, AdamW, Adagrad or a rule of braid.optim, {_REMEDY}"
        )

    def refuse(option: str, remedy: str = "leave that out") -> InvalidError:
        return InvalidError(f"the shards have no rule for {kind.__name__} with {option}={group[option]}; {remedy}, {_REMEDY}")

    for option in ("maximize", "differentiable", "amsgrad", "dampening", "lr_decay"):
        if group.get(option):
            raise refuse(option)
    rate, decay = float(group["lr"]), float(group["weight_decay"])
    if kind is torch.optim.SGD:
        momentum = float(group["momentum"])
        return optim.Momentum(rate, momentum, bool(group["nesterov"]), decay) if momentum else optim.SGD(rate, decay)
    # To the shards, an epsilon or a beta of 0 means the default.
    if not (epsilon := float(group["eps"])):
        raise refuse("eps", "give a positive one")
    if kind is torch.optim.Adagrad:
        if decay:
            raise refuse("weight_decay")
        return optim.Adagrad(rate, float(optimizer.defaults["initial_accumulator_value"]), epsilon)
    beta1, beta2 = map(float, group["betas"])
    if not beta1 or not beta2:
        raise refuse("betas", "give positive ones")
    if kind is torch.optim.AdamW or group.get("decoupled_weight_decay"):
        return optim.AdamW(rate, beta1, beta2, epsilon, decay)
    if decay:
        raise refuse("weight_decay", "use AdamW")
    return optim.Adam(rate, beta1, beta2, epsilon)


def refuse_state(state: dict[Any, dict[str, Any]]) -> None:
    """Refuses the state of an optimizer that has taken steps."""
    if any(entry.get("step") or entry.get("momentum_buffer") is not None for entry in state.values()):
        raise InvalidError(f"the shards cannot take over the state of an optimizer that has taken steps; give a new one, {_REMEDY}")
