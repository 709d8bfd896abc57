"""Dense variables and tables."""

from typing import Any

import numpy as np

from . import _arrays
from ._arrays import Array, ArrayLike
from ._calls import Object, adopt, run
from ._library import Bytes, lib


class _Variable:
    def __init__(self, name: str) -> None:
        self.name = name
        self._object = Object()
        self._handle = self._object.handle
        self._grad, self._out, self._ids = (f"{what} for {name!r}" for what in ("the gradient", "the output", "the id array"))

    def set_rate(self, rate: float) -> None:
        """Changes the rule's rate for the whole job. This trainer's earlier pushes keep the old one."""
        run(lib.braid_set_rate, self._handle, float(rate))

    def staleness(self) -> dict[str, Any]:
        """Says how many updates of others this trainer's payloads had missed."""
        return dict(self._object.describe("staleness"))

    def _output(self, out: ArrayLike | None, shape: tuple[int, ...]) -> tuple[Array, int]:
        array = np.empty(shape, np.float32) if out is None else _arrays.writable(out, self._out)
        return array, _arrays.expect(array, shape, self._out)


class Dense(_Variable):
    """Values of float32 that all trainers of a job share. It comes from Communicator.dense."""

    def __init__(self, name: str, shape: tuple[int, ...] | None) -> None:
        super().__init__(name)
        self._shape = shape

    @property
    def shape(self) -> tuple[int, ...]:
        """A variable that was opened by name alone has one dimension, and waits here until it exists."""
        if self._shape is None:
            self._shape = (self._object.describe("length"),)
        return self._shape

    def pull(self, out: ArrayLike | None = None) -> Array:
        """Returns the newest local snapshot, in `out` if that is given, without waiting for the network."""
        array, address = self._output(out, self.shape)
        run(lib.braid_pull, self._handle, None, 0, address, array.size)
        return array

    def push(self, grad: ArrayLike) -> None:
        """Merges a gradient with those that wait to be sent. The caller may then reuse it."""
        array = _arrays.readable(grad, self._grad)
        run(lib.braid_push, self._handle, None, 0, _arrays.expect(array, self.shape, self._grad), array.size)

    def push_pull(self, grad: ArrayLike, out: ArrayLike | None = None) -> Array:
        """Pushes, and waits for values that include the push. `out` may be the gradient."""
        source = _arrays.readable(grad, self._grad)
        array, address = self._output(out, self.shape)
        run(lib.braid_push_pull, self._handle, _arrays.expect(source, self.shape, self._grad), address, array.size)
        return array


class Table(_Variable):
    """Rows of float32, keyed by 64-bit ids. Ids have any shape, and their rows add a dimension to it."""

    def __init__(self, name: str, dim: int | None) -> None:
        super().__init__(name)
        self._dim = dim

    @property
    def dim(self) -> int:
        """The length of a row. A table that was opened by name alone waits here until it exists."""
        if not self._dim:
            self._dim = int(self._object.describe("length"))
        return self._dim

    def pull(self, ids: ArrayLike, out: ArrayLike | None = None) -> Array:
        """Fetches rows, or takes them from a prefetch. One that does not exist reads as its initial values."""
        keys = _arrays.ids(ids, self._ids)
        array, address = self._output(out, (*keys.shape, self.dim))
        run(lib.braid_pull, self._handle, _arrays.address(keys), keys.size, address, array.size)
        return array

    def prefetch(self, ids: ArrayLike) -> None:
        """Starts to fetch rows, for the next pull of exactly these ids."""
        keys = _arrays.ids(ids, self._ids)
        run(lib.braid_prefetch, self._handle, _arrays.address(keys), keys.size)

    def push(self, ids: ArrayLike, grads: ArrayLike) -> None:
        """Merges gradients with those that wait to be sent, summing those of one id."""
        self._write(lib.braid_push, ids, grads, self._grad)

    def set(self, ids: ArrayLike, rows: ArrayLike) -> None:
        """Overwrites rows, such as with pretrained ones, and resets their rule's state."""
        self._write(lib.braid_set, ids, rows, f"the row array for {self.name!r}")

    def _write(self, function: Any, ids: ArrayLike, rows: ArrayLike, what: str) -> None:
        keys, array = _arrays.ids(ids, self._ids), _arrays.readable(rows, what)
        address = _arrays.expect(array, (*keys.shape, self.dim), what)
        run(function, self._handle, _arrays.address(keys), keys.size, address, array.size)

    def lookup(self, ids: ArrayLike, out: ArrayLike | None = None) -> tuple[Array, Array]:
        """Returns the shards' rows, with zeros for those that do not exist, and which do."""
        keys = _arrays.ids(ids, self._ids)
        array, address = self._output(out, (*keys.shape, self.dim))
        found = np.empty(keys.shape, np.bool_)
        run(lib.braid_lookup, self._handle, _arrays.address(keys), keys.size, address, array.size, _arrays.address(found))
        return array, found

    def rows(self) -> tuple[Array, Array]:
        """Reads the whole table into memory, and returns its ids and its rows, in no order."""
        ids, values = Bytes(), Bytes()
        run(lib.braid_rows, self._handle, ids, values)
        return adopt(ids).view(np.uint64), adopt(values).view(np.float32).reshape(-1, self.dim)
