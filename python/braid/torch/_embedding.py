"""Embeddings whose rows are a table on the shards. See docs/pytorch-shards.md."""

from __future__ import annotations

import functools
import operator
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
import torch

from .._arrays import Array
from .._communicator import Communicator, TableOptions
from ..errors import InvalidError
from ..modes import Mode
from ..optim import Rule
from ..sparse import Normal
from . import _trainer

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Embedding", "EmbeddingBag"]

_POOLINGS = ("sum", "mean", "max")


class _Rows(torch.autograd.Function):
    """Makes pulled rows depend on the anchor, so that a backward pass brings their gradient."""

    @staticmethod
    def forward(ctx: Any, anchor: torch.Tensor, rows: Array, keep: Callable[[torch.Tensor], None]) -> torch.Tensor:
        ctx.keep, ctx.nothing = keep, torch.empty_like(anchor)
        return torch.from_numpy(rows)

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        ctx.keep(grad)
        return ctx.nothing, None, None


class _TableModule(torch.nn.Module):
    def __init__(
        self, communicator: Communicator, name: str, dim: int | None, rule: Rule | None, padding_idx: int | None, options: TableOptions
    ) -> None:
        super().__init__()
        if not isinstance(communicator, Communicator):
            raise TypeError(f"the first argument is a {type(communicator).__name__}; want a braid.Communicator, since a table has no size")
        if padding_idx is not None and not -(2**63) <= (padding_idx := operator.index(padding_idx)) < 2**64:
            raise InvalidError(f"padding_idx is {padding_idx}; want an id of 64 bits")
        if rule is not None:
            options.setdefault("init", Normal(std=1))
        self.communicator, self.padding_idx = communicator, padding_idx
        self.table = communicator.table(name, dim, rule, **options)
        # It has no values. It is how the module hears of to(), of requires_grad_(), and of the end of a backward pass.
        self.anchor = torch.nn.Parameter(torch.empty(0), requires_grad=rule is not None)
        self._hooked: list[torch.Tensor] = []
        self._pending: list[tuple[Array, Array]] = []
        self._patience = _patience(options.get("mode") or communicator.mode)

    @property
    def embedding_dim(self) -> int:
        return self.table.dim

    def extra_repr(self) -> str:
        return repr(self.table.name)

    def prefetch(self, input: torch.Tensor) -> None:
        """Starts to fetch the rows for a later call with the same ids."""
        self.table.prefetch(self._ids(input))

    def _ids(self, input: torch.Tensor) -> Array:
        """Returns a copy, since the program may reuse its tensor before the backward pass."""
        if not isinstance(input, torch.Tensor) or input.is_floating_point() or input.is_complex() or input.dtype == torch.bool:
            raise TypeError(f"the ids for {self.table.name!r} are {getattr(input, 'dtype', type(input))}; want a tensor of integers")
        return input.to("cpu", torch.int64, copy=True, memory_format=torch.contiguous_format).numpy()

    def _padding(self, ids: Array) -> Array | None:
        return None if self.padding_idx is None else np.asarray(ids.view(np.uint64) == np.uint64(self.padding_idx % 2**64))

    def _pull(self, ids: Array, padding: Array | None) -> torch.Tensor:
        """Returns float32 rows on the host."""
        rows = self.table.pull(ids)
        if padding is not None:
            rows[padding] = 0
        if not self._hooked or self._hooked[0] is not self.anchor:
            if not self.anchor.requires_grad:
                return torch.from_numpy(rows)
            self.anchor.register_hook(self._push)  # type: ignore[no-untyped-call]
            self._hooked = [self.anchor]
        result: torch.Tensor = _Rows.apply(self.anchor, rows, functools.partial(self._keep, ids, padding))
        return result

    def _keep(self, ids: Array, padding: Array | None, grad: torch.Tensor) -> None:
        grads = grad.detach().numpy()
        self._pending.append((ids.reshape(-1), grads.reshape(-1, self.table.dim)) if padding is None else (ids[~padding], grads[~padding]))

    def _push(self, _: torch.Tensor) -> None:
        """Makes one push of all uses in a pass, since a rule with state would take two as two updates."""
        pending, self._pending = self._pending, []
        if not pending:
            return
        self._check_steps()
        ids, grads = pending[0] if len(pending) == 1 else map(np.concatenate, zip(*pending, strict=True))
        self.table.push(ids, grads)

    def _check_steps(self) -> None:
        name = self.table.name
        if _trainer.has_made_other(self.communicator):
            raise InvalidError(
                f"the optimizer has made a communicator of its own, so it does not step that of the table {name!r}; "
                "give both the same, with communicator="
            )
        self._patience -= 1
        if self._patience == 0 and not self.communicator.ledger().applied:
            message = f"no gradient of {name!r} has reached the shards; with a plain optimizer, call communicator.step() after each step"
            warnings.warn(message, stacklevel=1)


def _patience(mode: Mode) -> int:
    """Returns the backward passes after which a loop that steps has surely sent something."""
    local = getattr(mode, "kind", mode) in ("geo", "diloco")
    return 100 + local * 10 * (getattr(mode, "steps", None) or 100)


class Embedding(_TableModule):
    """Is torch.nn.Embedding for any 64-bit ids. A backward pass pushes the gradient, and the table's rule applies it.

    The arguments are those of Communicator.table, but `init` defaults to Normal(1). A read-only communicator needs only the name.
    The id `padding_idx` reads as zeros, and gets no gradient.
    """

    def __init__(
        self,
        communicator: Communicator,
        name: str,
        dim: int | None = None,
        rule: Rule | None = None,
        *,
        padding_idx: int | None = None,
        **options: Unpack[TableOptions],
    ) -> None:
        super().__init__(communicator, name, dim, rule, padding_idx, options)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        ids = self._ids(input)
        return self._pull(ids, self._padding(ids)).to(self.anchor)


class EmbeddingBag(_TableModule):
    """Is torch.nn.EmbeddingBag over a table, as Embedding is. `mode` is torch's, so the table's own is `table_mode`."""

    def __init__(
        self,
        communicator: Communicator,
        name: str,
        dim: int | None = None,
        rule: Rule | None = None,
        *,
        mode: Literal["sum", "mean", "max"] = "mean",
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        table_mode: Mode | None = None,
        **options: Any,  # TableOptions cannot be unpacked beside an argument named mode
    ) -> None:
        if mode not in _POOLINGS:
            raise InvalidError(f"the bag's mode is {mode!r}; want one of {', '.join(_POOLINGS)}, and give the table's as table_mode")
        super().__init__(communicator, name, dim, rule, padding_idx, cast(TableOptions, options | {"mode": table_mode}))
        self.mode, self.include_last_offset = mode, include_last_offset

    def forward(
        self, input: torch.Tensor, offsets: torch.Tensor | None = None, per_sample_weights: torch.Tensor | None = None
    ) -> torch.Tensor:
        ids = self._ids(input)
        if offsets is not None:
            self._check_offsets(offsets, ids.size)
        flat = ids.reshape(-1)
        padding = self._padding(flat)
        device, dtype = self.anchor.device, torch.promote_types(self.anchor.dtype, torch.float32)
        # The rows stand in the order of the ids, so a place names each, and one place stands for all padding.
        places, padded = np.arange(ids.size), None
        if padding is not None and padding.any():
            places[padding] = padded = int(padding.argmax())
        bags = torch.nn.functional.embedding_bag(
            torch.from_numpy(places.reshape(ids.shape)).to(device),
            self._pull(flat, padding).to(device, dtype),
            None if offsets is None else offsets.to(device),
            mode=self.mode,
            per_sample_weights=None if per_sample_weights is None else per_sample_weights.to(device, dtype),
            include_last_offset=self.include_last_offset and ids.ndim == 1,
            padding_idx=padded,
        )
        return bags.to(self.anchor.dtype)

    def _check_offsets(self, offsets: torch.Tensor, count: int) -> None:
        """Some versions of torch read out of bounds instead."""
        starts = offsets.cpu().numpy().reshape(-1)
        if starts.size and (starts[0] != 0 or starts[-1] > count or (starts[1:] < starts[:-1]).any()):
            raise InvalidError(f"the offsets for {self.table.name!r} are {starts}; want them to rise from 0 to at most {count}")
        if self.include_last_offset and starts.size and starts[-1] != count:
            raise InvalidError(f"the offsets for {self.table.name!r} end at {starts[-1]}; with include_last_offset, want {count}")
