"""Horovod's and BytePS's PyTorch API, and optimizers and embeddings that train through shards. See docs/pytorch.md."""

from .._basics import *  # noqa: F403
from .._signals import *  # noqa: F403
from . import distributed as distributed
from . import elastic as elastic
from ._batch_norm import *  # noqa: F403
from ._broadcast import *  # noqa: F403
from ._compression import *  # noqa: F403
from ._embedding import *  # noqa: F403
from ._local import *  # noqa: F403
from ._ops import *  # noqa: F403
from ._optimizer import *  # noqa: F403
from ._sharded import *  # noqa: F403
