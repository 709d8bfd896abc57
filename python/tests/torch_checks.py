"""Runs all of a module's checks in one launch, since importing PyTorch takes seconds."""

import importlib
import traceback
import warnings

import braid.torch as hvd


def names(module):
    """Returns the names of the functions that begin with check_, given the module's globals."""
    return [name.removeprefix("check_") for name in module if name.startswith("check_")]


def run_all(module, chosen):
    """Returns each check's traceback, or None. After a failure the group forms anew, so that no rank waits for ever."""
    hvd.init()
    rank, size, failures = hvd.rank(), hvd.size(), {}
    for name in chosen:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", UserWarning)
                getattr(importlib.import_module(module), f"check_{name}")(rank, size)
            hvd.barrier()
            failures[name] = None
        except BaseException:  # noqa: BLE001  (pytest's failures are no Exception)
            failures[name] = f"on rank {rank}: {traceback.format_exc()}"
            hvd.resume(size, global_rank=rank)
    return failures


def expect_passed(outcomes, name):
    failures = [outcome[name] for outcome in outcomes if outcome[name]]
    assert not failures, "\n".join(failures)
