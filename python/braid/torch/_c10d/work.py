"""What a call returns, and the threads that complete its futures."""

from __future__ import annotations

import collections
import contextlib
import itertools
import queue
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor
from torch._C._distributed_c10d import Work as BaseWork
from torch.futures import Future

from ..._operations import Handle
from ...errors import Error

# PowerSGD issues collectives from callbacks. They are in the same order on all ranks only if its futures are born complete.
_NEEDS_ORDER = "torch.distributed.algorithms.ddp_comm_hooks.powerSGD_hook"


class Waiters:
    """Runs each job on a thread of its own, since a future's callback may wait for any other future."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._threads: list[threading.Thread] = []

    def run(self, job: Callable[[], None]) -> None:
        self._jobs.put(job)
        if not self._idle.acquire(blocking=False):
            # Python joins other threads before it runs the exit handler that would end their waits.
            thread = threading.Thread(target=self._serve, name="braid-future", daemon=True)
            thread.start()
            self._threads.append(thread)

    def _serve(self) -> None:
        while job := self._jobs.get():
            job()
            del job
            self._idle.release()

    def stop(self, seconds: float) -> None:
        """Waits for the threads: one that is inside PyTorch when Python ends would abort the process."""
        deadline = time.monotonic() + seconds
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(max(0, deadline - time.monotonic()))


def _is_for_join() -> bool:
    return any(frame.f_code.co_name == "notify_join_context" for frame, _ in itertools.islice(traceback.walk_stack(sys._getframe(1)), 12))


class Keeper:
    """Holds the works that PyTorch's C++ may still use.

    C++ does not always keep a work's Python half alive, and a wait without that never ends. It uses each
    work once and soon, except for the one number by which DDP's join counts the active ranks.
    """

    def __init__(self) -> None:
        self._numbers: collections.deque[Work] = collections.deque(maxlen=4096)
        self._unused: collections.deque[Work] = collections.deque(maxlen=16)

    def hold(self, work: Work, tensors: Sequence[Tensor]) -> None:
        number = len(tensors) == 1 and tensors[0].numel() == 1 and _is_for_join()
        (self._numbers if number else self._unused).append(work)

    def release(self, work: Work) -> None:
        with contextlib.suppress(ValueError, IndexError):  # it is not there, or another thread has changed the queue
            self._unused.remove(work)

    def clear(self) -> None:
        self._numbers.clear()
        self._unused.clear()


class Work(BaseWork):
    """Some operations under way. Whoever first sees that they have ended writes their outputs."""

    def __init__(self, handles: list[Handle[None]], tensors: list[Tensor], waiters: Waiters, keeper: Keeper, legend: str) -> None:
        super().__init__()
        self.handles = handles
        self.limit: float | None = None  # for a wait that gives none
        self._tensors, self._waiters, self._keeper, self._legend = tensors, waiters, keeper, legend
        keeper.hold(self, tensors)

    def _finish(self, seconds: float | None) -> None:
        deadline = time.monotonic() + (seconds or 0)
        try:
            for handle in self.handles:
                handle.wait(None if seconds is None else max(0, deadline - time.monotonic()))
        except (Error, TimeoutError) as error:
            # The handle keeps its error, whose traceback would keep the caller's frames and the group.
            error.__traceback__ = None
            raise type(error)(f"{error}{self._legend}") from None

    def wait(self, timeout: timedelta | None = None) -> bool:
        self._keeper.release(self)
        self._finish(timeout.total_seconds() if timeout and timeout > timedelta(0) else self.limit)
        return True

    def is_completed(self) -> bool:
        if not all(handle.poll() for handle in self.handles):
            return False
        self.exception()
        return True

    def exception(self) -> Exception | None:
        try:
            if all(handle.poll() for handle in self.handles):
                self._finish(None)
        except Exception as error:  # noqa: BLE001
            return error
        return None

    def is_success(self) -> bool:
        return self.exception() is None

    def synchronize(self) -> None:
        self.wait()

    def result(self) -> list[Tensor]:
        self.wait()
        return self._tensors

    def get_future(self) -> Future[Any]:
        self._keeper.release(self)
        ended: Future[None] = Future(devices=list({tensor.device for tensor in self._tensors if tensor.is_cuda}))
        failures: list[Exception] = []

        def outcome(_: object) -> list[Tensor]:
            if failures:
                raise failures.pop()
            return self._tensors

        def complete() -> None:
            try:
                self._finish(self.limit)
            except Exception as error:  # noqa: BLE001
                failures.append(error)
            ended.set_result(None)

        # C++ would take set_exception's exception for a value. Only a callback that raises fails a future for it too.
        future = ended.then(outcome)
        caller = sys._getframe().f_back
        if self.is_completed() or (caller and caller.f_globals.get("__name__") == _NEEDS_ORDER):
            complete()
        else:
            self._waiters.run(complete)
            if threading.current_thread() is threading.main_thread() and torch._C._current_graph_task_id() >= 0:
                torch.autograd.Variable._execution_engine.queue_callback(self._end_backward)
        return future

    def _end_backward(self) -> None:
        """Waits just before DDP would, in C++, where Ctrl-C could not end it. A failure reaches DDP through the future."""
        with contextlib.suppress(Error, TimeoutError):
            self._finish(self.limit)
