"""The process's one group, under Horovod's and BytePS's names. Every framework's module exports these."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, SupportsFloat

from . import _calls, _exit, _operations
from ._calls import run
from ._group import Group
from ._library import lib
from ._network import NodeSettings, Path, Seeds
from ._terms import ReduceOp
from .errors import HorovodInternalError, InvalidError, NotStartedError

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = [
    "Adasum",
    "Average",
    "HorovodInternalError",
    "Max",
    "Min",
    "ProcessSet",
    "Product",
    "ReduceOp",
    "Sum",
    "add_process_set",
    "ccl_built",
    "cross_rank",
    "cross_size",
    "cuda_built",
    "ddl_built",
    "global_process_set",
    "gloo_built",
    "gloo_enabled",
    "init",
    "is_homogeneous",
    "is_initialized",
    "local_rank",
    "local_size",
    "mpi_built",
    "mpi_enabled",
    "mpi_threads_supported",
    "nccl_built",
    "rank",
    "remove_process_set",
    "report",
    "resume",
    "rocm_built",
    "shutdown",
    "size",
    "start_timeline",
    "stop_timeline",
    "suspend",
]

Sum, Average, Adasum = ReduceOp.Sum, ReduceOp.Average, ReduceOp.Adasum
Min, Max, Product = ReduceOp.Min, ReduceOp.Max, ReduceOp.Product

_world: Group | None = None
_sets: dict[int, ProcessSet] = {}


class GroupSettings(NodeSettings, total=False):
    """The rest of Go's collective.Config."""

    name: str
    rank: int
    size: int
    seeds: Seeds
    folder: Path
    bind: str
    host: str
    elastic: bool
    min_size: int
    max_size: int
    stall_timeout: float


def world() -> Group:
    if _world is None:
        raise NotStartedError("braid has not been initialized; call init() first")
    return _world


def _is_mpi(comm: object) -> bool:
    return hasattr(comm, "Get_rank")


class ProcessSet:
    """Some of the ranks, given as a list or an mpi4py communicator, which run operations among themselves."""

    def __init__(self, ranks_or_comm: Sequence[int] | Any) -> None:
        self.process_set_id: int | None = None
        self.mpi_comm = ranks_or_comm if _is_mpi(ranks_or_comm) else None
        self._ranks = tuple(sorted(map(operator.index, ranks_or_comm if self.mpi_comm is None else _mpi_ranks(ranks_or_comm))))

    @property
    def ranks(self) -> list[int]:
        """Its members, as the whole group numbers them."""
        return list(self._ranks)

    def size(self) -> int | None:
        """Returns the number of its ranks, or None until it has been added."""
        return None if self.process_set_id is None else len(self.ranks)

    def rank(self) -> int | None:
        """Returns this process's number in it: -1 if it is not a member, and None until the set has been added."""
        if self.process_set_id is None:
            return None
        return self.ranks.index(rank()) if self.included() else -1

    def included(self) -> bool | None:
        """Reports whether this process is a member."""
        return None if self.process_set_id is None else rank() in self.ranks

    def group(self) -> Group:
        """Returns what operations run on. It is for braid's own modules."""
        whole = world()
        if self.process_set_id is None:
            raise InvalidError(f"{self} is unknown; pass it to init(process_sets=) or add_process_set first")
        return whole.subgroup(self._ranks)

    def __repr__(self) -> str:
        return f"ProcessSet(process_set_id={self.process_set_id}, ranks={self.ranks})"


class _GlobalSet(ProcessSet):
    @property
    def ranks(self) -> list[int]:
        return list(range(_world.size if _world else 0))

    def group(self) -> Group:
        return _world or world()


global_process_set: ProcessSet = _GlobalSet(())
global_process_set.process_set_id = 0


def _mpi_ranks(comm: Any) -> list[int]:
    whole: Any = global_process_set.mpi_comm or sys.modules["mpi4py.MPI"].COMM_WORLD
    return list(type(comm.group).Translate_ranks(comm.group, range(comm.Get_size()), whole.group)) if comm else []


def init(
    comm: Sequence[int] | Any | None = None, process_sets: Sequence[ProcessSet] | str | None = None, **settings: Unpack[GroupSettings]
) -> None:
    """Finds the other ranks, by default from the launcher's environment. It does nothing if it has been called.

    `comm` makes the group of a list of the launcher's ranks, or of an mpi4py communicator's. A list
    of communicators gives the group and then process sets. See docs/launching.md for the settings.
    """
    global _world  # noqa: PLW0603
    if _world is not None:
        _world.describe("place")  # which refuses a forked child
        return
    if isinstance(process_sets, str) and process_sets.lower() != "dynamic":
        raise InvalidError(f'process_sets is {process_sets!r}; want a list of ProcessSet, or "dynamic"')
    sets = [] if process_sets is None or isinstance(process_sets, str) else list(process_sets)
    others: list[Any] = []
    if isinstance(comm, list | tuple) and comm and _is_mpi(comm[0]):
        comm, *others = comm
    mpi: Any = comm if _is_mpi(comm) else None
    if mpi is not None:
        if not mpi:
            raise InvalidError("the communicator is MPI.COMM_NULL, so this process is in no group; do not call init on it")
        _world = Group.form_through(mpi.Get_rank(), mpi.Get_size(), mpi.allgather, dict(settings))
    else:
        _world = Group.form(ranks=None if comm is None else list(comm), **settings)
    global_process_set.mpi_comm = mpi
    _exit.register(_leave)
    for process_set in (*map(ProcessSet, others), *sets):
        add_process_set(process_set)


def shutdown() -> None:
    """Leaves the group, once the others have what this rank has sent. It is safe to repeat, and is done at exit."""
    global _world
    group, _world = _world, None
    _exit.unregister(_leave)
    for process_set in list(_sets.values()):
        remove_process_set(process_set)
    if group is not None:
        group.close()
        _operations.release_ended()


def _leave() -> None:
    _operations.linger()
    shutdown()


def add_process_set(process_set: ProcessSet | Sequence[int]) -> ProcessSet:
    """Makes a set usable, and returns it. It waits for no other rank."""
    added = process_set if isinstance(process_set, ProcessSet) else ProcessSet(process_set)
    ranks, everyone = added.ranks, size()
    if len(set(ranks)) < len(ranks) or not (ranks or added.mpi_comm is not None) or not all(0 <= r < everyone for r in ranks):
        raise InvalidError(f"a process set of the ranks {ranks}: want one or more different ranks from 0 to {everyone - 1}")
    if added.process_set_id is None:
        added.process_set_id = min(set(range(1, len(_sets) + 2)) - set(_sets))
        _sets[added.process_set_id] = added
    return added


def remove_process_set(process_set: ProcessSet) -> bool:
    """Undoes add_process_set, and reports whether there was anything to undo."""
    if not process_set.process_set_id:
        return False
    del _sets[process_set.process_set_id]
    process_set.process_set_id = None
    return True


def is_initialized() -> bool:
    """Reports whether init has been called, and shutdown has not."""
    return _world is not None


def rank() -> int:
    """Returns this process's number in the group, from 0."""
    return world().rank


def size() -> int:
    """Returns the number of ranks."""
    return world().size


def local_rank() -> int:
    """Returns this rank's number among those on its host."""
    return world().local_rank


def local_size() -> int:
    """Returns the number of ranks on this host."""
    return world().local_size


def cross_rank() -> int:
    """Returns this rank's number among those that have its local rank."""
    return world().cross_rank


def cross_size() -> int:
    """Returns the number of ranks that have this one's local rank."""
    return world().cross_size


def is_homogeneous() -> bool:
    """Reports whether every host has the same number of ranks."""
    return world().homogeneous


def suspend() -> None:
    """Leaves the group, as shutdown does, but lets resume form another."""
    run(lib.braid_suspend, world().handle)
    _operations.release_ended()


def resume(num_workers: int, num_servers: int = 0, global_rank: int | None = -1, context: object = None) -> None:  # noqa: ARG001
    """Forms a group of `num_workers` with those that call resume or init. Without a rank, this one gets any that is free.

    Shards are found by gossip, so BytePS's `num_servers` and `context` have no effect.
    """
    place = -1 if global_rank is None else _calls.integer(global_rank, "the rank")
    run(lib.braid_resume, world().handle, place, _calls.integer(num_workers, "the size"))
    world().locate()


def reform() -> None:
    """Forms the group anew, after a loss or an arrival. It is for braid's elastic modules."""
    run(lib.braid_reform, world().handle)
    world().locate()
    _operations.release_ended()


def check_arrivals() -> None:
    """Raises ResizedError on every rank if a newcomer waits for reform. All must call it at the same point."""
    run(lib.braid_check_arrivals, world().handle)


def report(name: str, value: SupportsFloat) -> None:
    """Notes a value such as "loss", for "braid status", the dashboard and the metrics. It never waits."""
    _calls.check(lib.braid_report(world().handle, _calls.text(name), float(value)))


def start_timeline(file_path: Path, mark_cycles: bool = False) -> None:  # noqa: ARG001
    """Starts a trace, which stop_timeline or shutdown writes on rank 0. Every rank calls both. There are no cycles to mark."""
    run(lib.braid_start_timeline, world().handle, _calls.path(file_path))


def stop_timeline() -> None:
    """Has rank 0 write the trace of all ranks, for Perfetto or Chrome."""
    run(lib.braid_stop_timeline, world().handle)


def _absent(*_: object, **__: object) -> bool:
    """Returns False: braid uses none of the libraries that Horovod can be built with."""
    return False


mpi_built = mpi_enabled = mpi_threads_supported = gloo_built = gloo_enabled = _absent
nccl_built = ddl_built = ccl_built = cuda_built = rocm_built = _absent
