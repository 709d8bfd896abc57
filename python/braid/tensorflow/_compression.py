"""Casts around a reduction."""

from typing import Any, Protocol

import tensorflow as tf


class Compressor(Protocol):
    """Turns a tensor into what is reduced, and the result back."""

    def compress(self, tensor: tf.Tensor) -> tuple[tf.Tensor, Any]: ...

    def decompress(self, tensor: tf.Tensor, context: Any) -> tf.Tensor: ...


class _Narrow:
    def __init__(self, *wide: tf.DType) -> None:
        self._wide = wide

    def compress(self, tensor: tf.Tensor) -> tuple[tf.Tensor, tf.DType]:
        return tf.cast(tensor, tf.float16) if tensor.dtype in self._wide else tensor, tensor.dtype

    def decompress(self, tensor: tf.Tensor, context: tf.DType) -> tf.Tensor:
        return tensor if tensor.dtype == context else tf.cast(tensor, context)


class Compression:
    """`fp16` sends float32 and float64 as float16, and `none` sends tensors as they are."""

    none: Compressor = _Narrow()
    fp16: Compressor = _Narrow(tf.float32, tf.float64)
