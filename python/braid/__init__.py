"""Keeps a model in step across many training processes. See docs/python.md.

Communicator shares variables through parameter shards, and init starts Horovod's collectives on arrays.
braid.torch, braid.tensorflow and braid.mxnet do both for their frameworks' tensors.
"""

from . import _basics, _collectives, _signals, errors, optim, sparse
from ._basics import *  # noqa: F403
from ._collectives import *  # noqa: F403
from ._communicator import Communicator, Ledger, drop_job
from ._data import Data
from ._network import Certificates, Checkpoints
from ._operations import Handle
from ._shard import Shard, serve
from ._signals import *  # noqa: F403
from ._variables import Dense, Table
from .errors import Error
from .modes import Async, Bounded, Codecs, DiLoCo, Geo, HalfAsync, Sync

__version__ = "0.1.0"

__all__ = [
    "Async",
    "Bounded",
    "Certificates",
    "Checkpoints",
    "Codecs",
    "Communicator",
    "Data",
    "Dense",
    "DiLoCo",
    "Error",
    "Geo",
    "HalfAsync",
    "Handle",
    "Ledger",
    "Shard",
    "Sync",
    "Table",
    "drop_job",
    "errors",
    "optim",
    "serve",
    "sparse",
]
__all__ += _basics.__all__ + _collectives.__all__ + _signals.__all__
