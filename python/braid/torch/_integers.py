"""Horovod's arithmetic for integers, which takes fractional scales and rounds toward zero. The library's does neither."""

import zlib
from typing import Any

import torch
from torch import Tensor

from .._basics import Adasum, Average, Sum
from ._tensors import NUMBERS

_INTEGERS = frozenset(dtype for dtype in NUMBERS if not dtype.is_floating_point and not dtype.is_complex)


def applies(dtype: torch.dtype, terms: dict[str, Any]) -> bool:
    """Reports whether the library's result would differ."""
    if dtype not in _INTEGERS or terms.get("op", Adasum) is Adasum:
        return False
    return (terms["op"] is Average and dtype.is_signed) or bool(terms.get("prescale_factor", 1) % 1 or terms.get("postscale_factor", 1) % 1)


def remaining(dtype: torch.dtype, terms: dict[str, Any]) -> dict[str, Any]:
    """Returns the terms that are left to the library. The version stands for the others, so that ranks must still agree on them."""
    hidden = repr((dtype, terms["op"].name, terms.get("prescale_factor", 1.0), terms.get("postscale_factor", 1.0)))
    version = terms.get("version", 0) ^ zlib.crc32(hidden.encode())
    return {"op": Sum if terms["op"] is Average else terms["op"], "version": version, "priority": terms.get("priority", 0)}


def widen(staged: Tensor, terms: dict[str, Any]) -> Tensor:
    """Returns the prescaled values in int64, so that an average of small types does not overflow."""
    return _scale(staged.long(), terms.get("prescale_factor", 1))


def narrow(result: Tensor, dtype: torch.dtype, terms: dict[str, Any], size: int) -> Tensor:
    result = _scale(result, terms.get("postscale_factor", 1))
    return (result.div(size, rounding_mode="trunc") if terms["op"] is Average else result).to(dtype)


def _scale(values: Tensor, factor: float) -> Tensor:
    return (values.double() * factor).long() if factor % 1 else values * int(factor)
