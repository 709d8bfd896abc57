"""Is braid.tensorflow, with Horovod's callbacks and load_model for Keras."""

from typing import Any

import keras

from ... import tensorflow as _tensorflow
from .. import *  # noqa: F403
from . import callbacks

__all__ = ["callbacks", "load_model"]
__all__ += _tensorflow.__all__


def load_model(filepath: Any, custom_optimizers: Any = None, custom_objects: dict[str, Any] | None = None, **options: Any) -> keras.Model:
    """Loads a model, and distributes its optimizer with DistributedOptimizer's options, which are not saved."""
    known = {kind.__name__: kind for kind in custom_optimizers or ()} | (custom_objects or {})
    model = keras.saving.load_model(filepath, custom_objects=known)
    if getattr(model, "optimizer", None) is not None:
        _tensorflow.DistributedOptimizer(model.optimizer, **options)
    return model
