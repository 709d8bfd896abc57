"""Groups of ranks, as the library has them."""

from __future__ import annotations

import contextlib
import ctypes
import os
import socket
from collections.abc import Callable, Sequence
from typing import Any

from . import _calls, _exit
from ._calls import Object, check, run
from ._library import lib
from .errors import UnreachableError


class Group(Object):
    """A handle, with this rank's place in the group since it last formed."""

    rank: int
    size: int
    local_rank: int
    local_size: int
    cross_rank: int
    cross_size: int
    homogeneous: bool

    def __init__(self) -> None:
        super().__init__()
        self._seed: Object | None = None
        self._subgroups: dict[tuple[int, ...], Group] = {}

    @classmethod
    def form(cls, **settings: Any) -> Group:
        """Finds the other ranks by the fields of Go's collective.Config. A replacement whose run has finished exits instead."""
        group = cls()
        try:
            run(lib.braid_init, _calls.settings(**settings), group.handle)
        except UnreachableError as error:
            if not os.path.exists(os.environ.get("BRAID_FINISHED", "")):
                raise
            _calls.report(error)
            raise SystemExit(0) from None
        return group.locate()

    @classmethod
    def form_through(cls, rank: int, size: int, allgather: Callable[[str], Sequence[str]], settings: dict[str, Any]) -> Group:
        """Finds the other ranks through another library, whose `allgather` is called twice on every rank.

        Rank 0 opens a seed: on loopback if all ranks have one host name, and else on every interface.
        """
        settings = settings | {"rank": rank, "size": size}
        alone = len(set(allgather(socket.gethostname()))) == 1
        if size == 1 or any(settings.get(way) or os.environ.get(f"BRAID_{way.upper()}") for way in ("seeds", "folder")):
            allgather("")
            return cls.form(**settings)
        seed, addr = Object(), ""
        try:
            if rank == 0:
                shared = {key: settings.get(key) for key in ("secret", "certificates", "insecure")}
                host = (settings.get("bind") or os.environ.get("BRAID_BIND") or ("127.0.0.1:" if alone else ":")).rpartition(":")[0]
                run(lib.braid_seed, _calls.settings(bind=f"{host}:0", **shared), seed.handle)
                addr = seed.describe("addr")
        finally:
            addr = allgather(addr)[0]
        try:
            if not addr:
                raise UnreachableError("rank 0 could not open a port for the ranks to meet at; see its error")
            group = cls.form(**settings | {"seeds": [addr]})
        except BaseException:
            _stop(seed)
            raise
        group._seed = seed
        return group

    def locate(self) -> Group:
        """Reads the place again. Call it whenever the group has formed anew, which ends its subgroups."""
        vars(self).update(self.describe("place"))
        self._subgroups.clear()
        return self

    def subgroup(self, ranks: tuple[int, ...]) -> Group:
        if ranks not in self._subgroups:
            group = Group()
            check(lib.braid_subgroup(self.handle, (ctypes.c_int64 * len(ranks))(*ranks), len(ranks), group.handle))
            self._subgroups[ranks] = group.locate()
        return self._subgroups[ranks]

    def close(self) -> None:
        try:
            _stop(self)
        finally:
            if self._seed:
                _stop(self._seed)


def _stop(node: Object) -> None:
    if node.handle.value:
        with contextlib.suppress(TimeoutError):
            run(lib.braid_stop, node.handle, timeout=_exit.PATIENCE if _exit.interrupted() else None)
