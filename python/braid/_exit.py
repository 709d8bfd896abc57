"""Stops what a program leaves running, so that its pushes are flushed and its peers are told."""

import atexit
import multiprocessing.util
import os
import sys
import threading
from collections.abc import Callable

from ._calls import report

# Shards go last, since the others may flush into them.
TRAINER, SHARD = 0, 1

# After Ctrl-C, leaving waits so many seconds for a peer that says nothing.
PATIENCE = 0.4

# It also keeps the objects alive, and the memory that they have lent to the library.
_running: dict[Callable[[], None], tuple[int, int]] = {}
_armed = 0
_exiting = threading.Event()


def register(stop: Callable[[], None], stage: int = TRAINER) -> None:
    global _armed  # noqa: PLW0603
    _running[stop] = (os.getpid(), stage)
    if _armed != os.getpid():
        _armed = os.getpid()
        multiprocessing.util.Finalize(None, _stop_after_threads, exitpriority=0)


def unregister(stop: Callable[[], None]) -> None:
    _running.pop(stop, None)


def interrupted() -> bool:
    """Reports whether the program is ending by Ctrl-C."""
    return _exiting.is_set() and isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)


@atexit.register  # now, so that the program's own handlers come first
def _stop_all() -> None:
    _exiting.set()
    for stop, (pid, _) in sorted(_running.items(), key=lambda item: item[1][1]):
        if pid == os.getpid():
            try:
                stop()
            except Exception as error:  # noqa: BLE001  (the others must stop too)
                report(error)
            unregister(stop)


def _stop_after_threads() -> None:
    """Is for multiprocessing's forked processes, which skip atexit, and wait for their threads only afterwards."""
    threading._shutdown()  # type: ignore[attr-defined]
    _stop_all()
