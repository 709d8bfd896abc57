"""A trainer's connection to a job."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, SupportsFloat, TypedDict

import numpy as np

from . import _arrays, _calls, _exit
from ._arrays import Array, ArrayLike
from ._calls import Object, adopt, check, run, text
from ._data import Data
from ._library import Bytes, lib
from ._network import Checkpoints, NodeSettings, Path, Seeds
from ._variables import Dense, Table
from .errors import Error, InvalidError
from .modes import Codecs, Mode
from .optim import Rule
from .sparse import Init

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Settings(NodeSettings, total=False):
    """The rest of Go's communicator.Config."""

    bind: str
    compression: Codecs | str
    checkpoints: Checkpoints
    read_only: bool
    fresh: bool
    min_trainers: int
    max_merge: int
    max_bytes: int
    cache_bytes: int


class Options(TypedDict, total=False):
    """What a variable may have of its own. With `mean`, merged pushes are averaged and not summed."""

    mode: Mode | None
    compression: Codecs | str | None
    priority: int
    mean: bool


class TableOptions(Options, total=False):
    """The rest of Go's sparse.Config."""

    init: Init | None
    seed: int
    admit: int
    max_bytes: int
    max_age: int


@dataclass(frozen=True)
class Ledger:
    """Counts pushes. After a flush or a stop, accepted = applied + refused + unconfirmed."""

    accepted: int
    applied: int
    refused: int
    unconfirmed: int
    retried: int


class Communicator:
    """Keeps variables in step with a job's other trainers. See docs/communicator.md.

    Without seeds it reads BRAID_SEEDS, and without that it runs a shard of its own. It is safe from
    many threads. `with` starts and stops it, and one that is still running at exit is stopped then.
    """

    def __init__(self, seeds: Seeds | None = None, job: str | None = None, mode: Mode | None = None, **settings: Unpack[Settings]) -> None:
        self._object = Object()
        self._handle = self._object.handle
        self._attached: list[Array] = []
        self._mode, self._read_only = mode or "async", settings.get("read_only")
        check(lib.braid_communicator(_calls.settings(seeds=seeds, job=job, mode=mode, **settings), self._handle))

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, _kind: object, cause: BaseException | None, _traceback: object) -> None:
        try:
            self._leave(isinstance(cause, KeyboardInterrupt))
        except (Error, TimeoutError) as error:
            if cause is None:
                raise
            _calls.report(error)  # the cause is what a handler looks for

    def _leave(self, interrupted: bool = False) -> None:
        if interrupted or _exit.interrupted():
            self._stop(timeout=_exit.PATIENCE, progress=lambda: self.traffic()["bytes_received"])
        else:
            self.stop()

    def _stop(self, **limits: Any) -> None:
        try:
            run(lib.braid_stop, self._handle, **limits)
        finally:
            _exit.unregister(self._leave)

    @property
    def mode(self) -> Mode:
        """That of the variables that have none of their own, as it was given."""
        return self._mode

    def start(self, timeout: float | None = None) -> None:
        """Joins the cluster and the job, and registers the variables declared so far."""
        _exit.register(self._leave)
        run(lib.braid_start, self._handle, timeout=timeout)

    def stop(self, timeout: float | None = None) -> None:
        """Flushes and leaves the job. It is safe to repeat. If it is cut short, unanswered pushes are unconfirmed."""
        self._stop(timeout=timeout)

    def is_running(self) -> bool:
        """Reports whether it has started, and has neither been stopped nor failed."""
        return bool(self._object.describe("running"))

    def dense(self, name: str, initial: ArrayLike | None = None, rule: Rule | None = None, **options: Unpack[Options]) -> Dense:
        """Declares a dense variable, and copies its initial float32 values. A read-only communicator needs only the name."""
        self._need_rule(name, rule)
        what = f"the initial array for {name!r}"
        if initial is None or isinstance(initial, list | tuple):
            array = np.array(initial or (), np.float32)
        else:
            array = _arrays.readable(initial, what)
        address = _arrays.expect(array, array.shape, what)
        dense = Dense(name, None if initial is None else array.shape)
        settings = _calls.settings(rule=rule, shape=None if initial is None else array.shape, **options)
        check(lib.braid_dense(self._handle, text(name), address, array.size, settings, dense._handle))
        return dense

    def table(self, name: str, dim: int | None = None, rule: Rule | None = None, **options: Unpack[TableOptions]) -> Table:
        """Declares a table. A read-only communicator needs only the name."""
        self._need_rule(name, rule)
        table = Table(name, dim)
        check(lib.braid_table(self._handle, text(name), _calls.settings(dim=dim, rule=rule, **options), table._handle))
        return table

    def _need_rule(self, name: str, rule: Rule | None) -> None:
        if rule is None and not self._read_only:
            raise InvalidError(f"{name!r} has no rule; give one such as braid.optim.SGD(rate=0.1)")

    def attach(self, name: str, values: ArrayLike, **options: Unpack[Options]) -> None:
        """Keeps float32 or float64 values, which the program changes in place, in step under Geo or DiLoCo.

        Start, or the first step after a later attach, sets them to the job's. Step, flush and stop read and write them.
        """
        what = f"the array attached as {name!r}"
        array = _arrays.writable(values, what)
        if array.dtype not in (np.float32, np.float64):
            raise TypeError(f"{what} has dtype {_arrays.name_of(array.dtype)}; want float32 or float64")
        self._attached.append(array)
        settings = _calls.settings(shape=array.shape, **options)
        check(lib.braid_attach(self._handle, text(name), _arrays.address(array), array.size, _arrays.type_of(array.dtype, what), settings))

    def data(self, name: str, chunks: int) -> Data:
        """Declares the chunks 0 to chunks-1, which the job leases to its trainers."""
        data = Data(self)
        check(lib.braid_data(self._handle, text(name), _calls.integer(chunks, "the number of chunks"), data._object.handle))
        return data

    def step(self, timeout: float | None = None) -> None:
        """Ends one local step. This is where modes exchange and wait. A step that is cut short still counts."""
        run(lib.braid_step, self._handle, timeout=timeout)

    def flush(self, timeout: float | None = None) -> None:
        """Waits until all that was pushed is applied, and raises once for any that was refused or is unconfirmed."""
        run(lib.braid_flush, self._handle, timeout=timeout)

    def refresh(self, timeout: float | None = None) -> None:
        """Makes the next pull of every variable show what the shards hold now."""
        run(lib.braid_refresh, self._handle, timeout=timeout)

    def barrier(self, name: str = "barrier", timeout: float | None = None) -> None:
        """Flushes, then waits until every trainer in the job has called this with the name."""
        run(lib.braid_barrier, self._handle, text(name), timeout=timeout)

    def save(self, folder: Path, timeout: float | None = None) -> None:
        """Flushes, then writes the whole job to a checkpoint."""
        run(lib.braid_save, self._handle, _calls.path(folder), timeout=timeout)

    def restore(self, folder: Path, timeout: float | None = None) -> None:
        """Replaces the job with a checkpoint, for all its trainers."""
        run(lib.braid_restore, self._handle, _calls.path(folder), timeout=timeout)

    def publish(self, name: str, data: ArrayLike, timeout: float | None = None) -> None:
        """Flushes, then shares up to 256 MiB of bytes under a name. Checkpoints keep them."""
        array = _arrays.readable(data, f"the data for {name!r}")
        if array.dtype.hasobject:
            raise TypeError(f"the data for {name!r} has dtype {array.dtype}; want bytes, such as from pickle.dumps")
        run(lib.braid_publish, self._handle, text(name), _arrays.address(array), array.nbytes, timeout=timeout)

    def wait_for(self, name: str, timeout: float | None = None) -> bytes:
        """Returns what was last published under a name, once something is."""
        out = Bytes()
        run(lib.braid_await, self._handle, text(name), out, timeout=timeout)
        return adopt(out).tobytes()

    def suspend(self, timeout: float | None = None) -> None:
        """Flushes and leaves the job until resume, so that nobody waits for this trainer."""
        run(lib.braid_suspend, self._handle, timeout=timeout)

    def resume(self, timeout: float | None = None) -> None:
        """Joins the job again, at its current step and values."""
        run(lib.braid_resume, self._handle, 0, 0, timeout=timeout)

    def report(self, name: str, value: SupportsFloat) -> None:
        """Notes a value such as "loss", for "braid status", the dashboard and the metrics. It never waits."""
        check(lib.braid_report(self._handle, text(name), float(value)))

    def ledger(self) -> Ledger:
        """Counts this trainer's pushes so far."""
        return Ledger(**self._object.describe("ledger"))

    def traffic(self) -> dict[str, int]:
        """Counts the bytes exchanged with shards."""
        return dict(self._object.describe("traffic"))

    def staleness(self) -> dict[str, Any]:
        """Says how many updates of others this trainer's payloads had missed."""
        return dict(self._object.describe("staleness"))

    def peers(self) -> list[dict[str, str]]:
        """Lists the processes in the cluster."""
        return list(self._object.describe("peers") or ())

    def job(self, timeout: float | None = None) -> dict[str, Any]:
        """Describes the job: its name, step, run, trainers, variables and published names, and whether it resumed."""
        return dict(self._object.describe("job", timeout))

    def status(self, timeout: float | None = None) -> dict[str, Any]:
        """Describes the cluster's shards, and whether any one of them may be lost."""
        return dict(self._object.describe("status", timeout))


def drop_job(seeds: Seeds | None = None, job: str | None = None, **settings: Unpack[NodeSettings]) -> None:
    """Frees a job that has no trainers."""
    run(lib.braid_drop_job, _calls.settings(seeds=seeds, job=job, **settings))
