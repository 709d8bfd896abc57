"""Stops what a program leaves running, so that its pushes are flushed and its peers are told."""

import atexit
import multiprocessing.util
import os
import sys
from collections.abc import Callable

# Shards go last, since the others may flush into them.
TRAINER, SHARD = 0, 1

# It also keeps the objects alive, and the memory that they have lent to the library.
_running: dict[Callable[[], None], tuple[int, int]] = {}
_armed = 0


def register(stop: Callable[[], None], stage: int = TRAINER) -> None:
    global _armed  # noqa: PLW0603
    _running[stop] = (os.getpid(), stage)
    if _armed != os.getpid():
        _armed = os.getpid()
        atexit.register(_stop_all)
        multiprocessing.util.Finalize(None, _stop_all, exitpriority=0)  # its forked processes skip atexit


def unregister(stop: Callable[[], None]) -> None:
    _running.pop(stop, None)


def _stop_all() -> None:
    for stop, (pid, _) in sorted(_running.items(), key=lambda item: item[1][1]):
        if pid == os.getpid():
            try:
                stop()
            except Exception as error:  # noqa: BLE001  (the others must stop too)
                print(f"braid: at exit: {error}", file=sys.stderr)
            unregister(stop)
