"""Horovod's and BytePS's API for TensorFlow 2 and Keras 3. See docs/tensorflow.md."""

from .. import _basics
from .._basics import *  # noqa: F403
from ._compression import Compression
from ._gradients import DistributedGradientTape
from ._ops import allgather, allreduce, broadcast, broadcast_variables, grouped_allreduce, push_pull
from ._optimizer import DistributedOptimizer
from ._signals import allgather_object, barrier, broadcast_object, join

__all__ = [
    "Compression",
    "DistributedGradientTape",
    "DistributedOptimizer",
    "allgather",
    "allgather_object",
    "allreduce",
    "barrier",
    "broadcast",
    "broadcast_object",
    "broadcast_variables",
    "grouped_allreduce",
    "join",
    "push_pull",
]
__all__ += _basics.__all__
