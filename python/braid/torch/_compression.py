"""Horovod's compressors, which change a tensor before it is sent and change the result back."""

from typing import Any, Protocol

import torch
from torch import Tensor

__all__ = ["Compression"]


class Compressor(Protocol):
    """What `compression=` takes."""

    def compress(self, tensor: Tensor, /) -> tuple[Tensor, Any]:
        """Returns what to send, and a context for decompress."""

    def decompress(self, tensor: Tensor, ctx: Any, /) -> Tensor:
        """Undoes compress, on the result."""


class _Unchanged:
    def compress(self, tensor: Tensor) -> tuple[Tensor, None]:
        return tensor, None

    def decompress(self, tensor: Tensor, ctx: None) -> Tensor:  # noqa: ARG002
        return tensor


class _Halved:
    def compress(self, tensor: Tensor) -> tuple[Tensor, torch.dtype]:
        return tensor.half() if tensor.is_floating_point() else tensor, tensor.dtype

    def decompress(self, tensor: Tensor, ctx: torch.dtype) -> Tensor:
        return tensor.to(ctx)


class Compression:
    """`none` sends tensors as they are, and `fp16` sends floats as float16."""

    none: Compressor = _Unchanged()
    fp16: Compressor = _Halved()
