"""Issues a ProcessGroup's steps, and keeps them until they are delivered."""

from __future__ import annotations

import collections
import os
import threading
from collections.abc import Sequence

from torch import Tensor

from ... import _exit, _operations
from ..._group import Group
from ..._operations import Handle
from ...errors import StoppedError
from .steps import Step
from .work import Keeper, Waiters, Work


def _deliver(handle: Handle[None]) -> bool:
    """Writes an operation's outputs if it has ended, and reports whether it has."""
    if not handle.poll():
        return False
    try:
        handle.wait()
    except Exception as error:  # noqa: BLE001  (it is raised again for whoever waits)
        error.__traceback__ = None  # which would keep the caller's frames
    return True


class Link:
    """A braid group and its work. It is apart from the ProcessGroup, whose collection is all that ends one in early PyTorch 2."""

    def __init__(self, group: Group, legend: str) -> None:
        self.group, self._legend = group, legend
        self._waiters, self._keeper = Waiters(), Keeper()
        self._lock = threading.RLock()
        self._pid = os.getpid()
        self._closed = False
        self._collectives: collections.deque[Handle[None]] = collections.deque()
        self._messages: collections.deque[Handle[None]] = collections.deque()
        self.batch: list[Handle[None]] | None = None
        _exit.register(self.close)

    def issue(self, plan: Sequence[Step], pair: tuple[int, ...] = (), name: str | None = None) -> list[Handle[None]]:
        with self._lock:
            if self._closed:
                raise StoppedError("the process group has been destroyed; make another")
            group, under_way = (self.group.subgroup(pair), self._messages) if pair else (self.group, self._collectives)
            # What nobody waits for must still be delivered and freed.
            while under_way and _deliver(under_way[0]):
                under_way.popleft()
            handles = []
            for described, sources, finish in plan:
                tensors = [(source.data_ptr(), (source.numel(),)) for source in sources]
                handles.append(_operations.start(group, described, name, tensors, sources, finish))
                under_way.append(handles[-1])
            if self.batch is not None:
                self.batch += handles
            return handles

    def unfinished(self) -> list[Handle[None]]:
        """Returns the collectives that are still under way, and delivers the others."""
        return [handle for handle in list(self._collectives) if not _deliver(handle)]

    def work(self, handles: list[Handle[None]], tensors: Sequence[Tensor]) -> Work:
        return Work(handles, list(tensors), self._waiters, self._keeper, self._legend)

    def close(self, at_once: bool = False) -> None:
        if self._closed or self._pid != os.getpid():
            return
        self._closed = True
        _exit.unregister(self.close)
        if not at_once:
            _operations.linger([*self._collectives, *self._messages])
        try:
            self.group.close()
        finally:
            self._waiters.stop(_operations.GRACE)
            self._keeper.clear()
            _operations.release_ended()
