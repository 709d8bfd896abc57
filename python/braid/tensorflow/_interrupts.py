"""Passes Ctrl-C on to a graph's threads. Python raises it only in the main thread, which is waiting for them."""

import ctypes
import functools
import os
import signal
import threading
from collections.abc import Callable
from typing import Any

_lock = threading.Lock()
_waiting: set[int] = set()


@functools.cache
def _listen() -> None:
    heard, tell = os.pipe()
    os.set_blocking(tell, False)
    if (taken := signal.set_wakeup_fd(tell)) != -1:  # an event loop needs it more
        signal.set_wakeup_fd(taken)
        os.close(tell)
    else:
        os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
    threading.Thread(target=_relay, args=(heard,), name="braid's Ctrl-C", daemon=True).start()


def _relay(heard: int) -> None:
    with open(heard, "rb", buffering=0) as signals:
        while numbers := signals.read(64):
            # Another handler might let the program go on.
            if signal.SIGINT in numbers and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                with _lock:
                    for thread in _waiting:
                        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(KeyboardInterrupt))


def interruptible(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a graph's callback. Call it while tracing."""
    if threading.current_thread() is threading.main_thread():
        _listen()

    def callback(*args: Any) -> Any:
        thread = threading.get_ident()
        try:
            if thread != threading.main_thread().ident:
                _waiting.add(thread)
            return function(*args)
        finally:
            with _lock:
                _waiting.discard(thread)

    return callback
