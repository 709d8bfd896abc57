"""Chunks of work that a job leases to its trainers."""

import contextlib
import ctypes
from collections.abc import Iterator

from ._calls import Object, integer, run
from ._library import lib
from .errors import Error


class Data:
    """Numbered chunks, which all get done whoever dies. It comes from Communicator.data. See docs/elastic.md."""

    def __init__(self, communicator: object) -> None:
        self._communicator = communicator  # which keeps the attached values that done reads
        self._object = Object()

    def __iter__(self) -> Iterator[int]:
        """Leases chunks until all are done. One is done when the loop asks for the next, and else given back."""
        while (chunk := self.lease()) is not None:
            try:
                yield chunk
            except GeneratorExit:
                self._drop(chunk)
                raise
            self.done(chunk)

    def lease(self, *, wait: bool = True, timeout: float | None = None) -> int | None:
        """Returns the lowest free chunk, or None once all are done. Without `wait`, None means that none is free."""
        chunk = ctypes.c_int64(-1)
        try:
            run(lib.braid_lease, self._object.handle, bool(wait), chunk, timeout=timeout)
        except BaseException:
            if chunk.value >= 0:  # it came together with an interruption
                self._drop(chunk.value)
            raise
        return chunk.value if chunk.value >= 0 else None

    def done(self, chunk: int) -> None:
        """Says that all the chunk's pushes are made. It counts once the mode has sent them."""
        run(lib.braid_end_lease, self._object.handle, integer(chunk, "the chunk"), 1)

    def release(self, chunk: int) -> None:
        """Gives a chunk back unfinished."""
        run(lib.braid_end_lease, self._object.handle, integer(chunk, "the chunk"), 0)

    def _drop(self, chunk: int) -> None:
        """Is release on the way out, which needs no answer. A communicator that has ended holds no lease."""
        with contextlib.suppress(Error, TimeoutError):
            run(lib.braid_end_lease, self._object.handle, chunk, 0, timeout=0)

    def progress(self) -> dict[str, int]:
        """Counts the chunks: all, done, leased and repeated."""
        return dict(self._object.describe("progress"))
