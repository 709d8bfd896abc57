"""Gives the library plain host memory for any tensor, and makes tensors of what it returns."""

import torch
from torch import Tensor

from .. import _arrays
from .._operations import Output
from .._terms import UnsupportedError
from ..errors import InvalidError

# What can be combined, and what can be moved.
NUMBERS = {getattr(torch, name): code for name, code in _arrays.TYPES.items() if hasattr(torch, name)}
VALUES = NUMBERS | {torch.bool: _arrays.TYPES["uint8"]}


def label(name: str | None) -> str:
    return "the tensor" if name is None else f"the tensor {name!r}"


def element(tensor: Tensor, name: str | None, types: dict[torch.dtype, int]) -> int:
    """Returns the library's code for the tensor's dtype, and refuses what cannot be sent."""
    if not isinstance(tensor, Tensor):
        raise UnsupportedError(f"{label(name)} is a {type(tensor).__name__}; want a torch.Tensor")
    if tensor.layout is not torch.strided:
        raise UnsupportedError(f"{label(name)} has layout {tensor.layout}; call to_dense(), or use sparse_allreduce_async")
    code = types.get(tensor.dtype)
    if code is None:
        wanted = ", ".join(str(dtype).removeprefix("torch.") for dtype in types)
        raise UnsupportedError(f"{label(name)} has dtype {tensor.dtype}; want one of {wanted}")
    return code


def is_plain(tensor: Tensor) -> bool:
    """Reports whether the host's memory at data_ptr() has the values in row-major order."""
    return tensor.is_cpu and tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()


def stage(tensor: Tensor, name: str | None) -> Tensor:
    """Returns a plain copy."""
    if tensor.requires_grad:
        tensor = tensor.detach()
    if is_plain(tensor):
        return tensor.clone()
    if tensor.is_meta:
        raise UnsupportedError(f"{label(name)} is on the meta device, and has no values; make it on a real one")
    return tensor.to("cpu", memory_format=torch.contiguous_format, copy=True).contiguous().resolve_conj().resolve_neg()


def check_writable(tensor: Tensor, name: str | None) -> None:
    if tensor.numel() and any(stride == 0 and length > 1 for stride, length in zip(tensor.stride(), tensor.shape, strict=True)):
        raise InvalidError(f"{label(name)} is expanded (strides {tensor.stride()}), so it cannot hold a result in place; clone it first")


def write_back(tensor: Tensor, staged: Tensor) -> Tensor:
    if staged is not tensor:
        tensor.detach().copy_(staged)
    return tensor


def beside(tensor: Tensor, result: Tensor) -> Tensor:
    """Moves a result to the tensor's device."""
    return result if tensor.is_cpu else result.to(tensor.device)


def adopt(output: Output, dtype: torch.dtype) -> Tensor:
    """Returns a tensor over the library's memory."""
    if not output.data.size:
        return torch.empty(output.shape, dtype=dtype, device="cpu")
    # Unlike view, resize_ leaves a tensor that autograd lets its owner change in place.
    return torch.frombuffer(output.data, dtype=dtype).resize_(output.shape)
