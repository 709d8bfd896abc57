"""A parameter shard in this process."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import _calls, _exit
from ._calls import Object, run
from ._library import lib
from ._network import Checkpoints, NodeSettings, Path, Seeds

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class ShardSettings(NodeSettings, total=False):
    """The rest of Go's actors.ShardConfig."""

    expect: int
    restore: Path
    replicas: int
    witness: bool
    host: str
    max_memory: int
    checkpoints: Checkpoints


class Shard:
    """A shard that runs in the background. It comes from serve, and `with` stops it."""

    def __init__(self, settings: bytes) -> None:
        self._object = Object()
        run(lib.braid_serve, settings, self._object.handle)
        _exit.register(self.stop, _exit.SHARD)
        self.addr: str = self._object.describe("addr")
        """The HOST:PORT that others can use as a seed."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def wait(self, timeout: float | None = None) -> None:
        """Waits until the shard has ended, and raises the cause unless that was stop."""
        self._object.describe("end", timeout)

    def drain(self, timeout: float | None = None) -> None:
        """Hands the partitions to other shards while training goes on. Call stop next."""
        run(lib.braid_drain, self._object.handle, timeout=timeout)

    def stop(self, timeout: float | None = None) -> None:
        """Ends the shard, and the jobs that have no other copy of its partitions. It is safe to repeat."""
        _exit.unregister(self.stop)
        run(lib.braid_stop, self._object.handle, timeout=timeout)

    def peers(self) -> list[dict[str, str]]:
        """Lists the processes in the cluster."""
        return list(self._object.describe("peers") or ())

    def status(self, timeout: float | None = None) -> dict[str, Any]:
        """Describes the cluster's shards, and whether any one of them may be lost."""
        return dict(self._object.describe("status", timeout))


def serve(bind: str | None = None, seeds: Seeds | None = None, **settings: Unpack[ShardSettings]) -> Shard:
    """Starts a shard, and returns once it listens: by default on a free loopback port, in a cluster of its own.

    A program that does nothing else calls `braid.serve(...).wait()`.
    """
    return Shard(_calls.settings(bind=bind, seeds=seeds, **settings))
