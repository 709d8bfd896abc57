"""Views users' arrays without a copy, and refuses those that the library cannot use."""

import ctypes
import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _dlpack
from .errors import InvalidError

Array: TypeAlias = NDArray[Any]
# A NumPy array, or anything with the buffer protocol or DLPack.
ArrayLike: TypeAlias = Any

FLOAT32 = np.dtype(np.float32)
_PLAIN_IDS = (list, tuple, range, int)

# The element types of braid.h, by name.
TYPES = {
    name: code
    for code, name in enumerate(
        (
            *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
            *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
        ),
        start=1,
    )
}
_CODES = {_dlpack.BFLOAT16 if name == "bfloat16" else np.dtype(name): code for name, code in TYPES.items()}


_pointer_at, _DATA = ctypes.c_size_t.from_address, object.__basicsize__


def address(array: Array) -> int:
    """Is NumPy's PyArray_DATA. array.ctypes.data takes ten times as long, which is much of a small call."""
    return _pointer_at(id(array) + _DATA).value


def name_of(dtype: np.dtype[Any]) -> str:
    return "bfloat16" if dtype == _dlpack.BFLOAT16 else str(dtype)


def type_of(dtype: np.dtype[Any], what: str) -> int:
    """Returns the library's code for an array's elements."""
    code = _CODES.get(dtype) or TYPES.get(str(dtype))  # ml_dtypes has a bfloat16 too
    if code is None:
        raise TypeError(f"{what} has dtype {dtype}; want one of {', '.join(TYPES)}, in this machine's byte order")
    return code


def view(source: ArrayLike, what: str) -> Array:
    if isinstance(source, np.ndarray | np.generic):
        if hasattr(source, "filled"):
            raise TypeError(f"{what} is a masked array, and its mask would be lost; pass its filled()")
        return np.asarray(source)
    try:
        return np.asarray(memoryview(source))
    except (TypeError, BufferError, ValueError):
        if not hasattr(source, "__dlpack__"):
            kind = type(source).__name__
            raise TypeError(f"{what} is a {kind}; want an array, or anything with the buffer protocol or DLPack") from None
    return _dlpack.view(source, what)


def readable(source: ArrayLike, what: str) -> Array:
    """Returns contiguous values, which are a copy only if they are strided."""
    array = source if type(source) is np.ndarray else view(source, what)
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy()


def writable(source: ArrayLike, what: str) -> Array:
    if type(source) is np.ndarray and source.flags.carray:
        return source
    array = view(source, what)
    flags = array.flags
    if not flags.writeable or isinstance(source, np.generic):
        raise InvalidError(f"{what} is read-only, and braid must write to it; pass a copy")
    if not flags.carray:
        raise InvalidError(f"{what} is not contiguous and aligned (strides {array.strides}), and braid must write to it; pass a copy")
    return array


def expect(array: Array, shape: tuple[int, ...], what: str) -> int:
    """Returns the address of float32 values that have the shape, or are as many in one dimension."""
    if array.dtype is not FLOAT32 and array.dtype != FLOAT32:
        raise TypeError(f"{what} has dtype {name_of(array.dtype)}; want float32")
    if array.shape != shape and (array.ndim != 1 or array.size != math.prod(shape)):
        raise InvalidError(f"{what} has shape {array.shape}; want {shape}")
    return address(array)


def ids(source: ArrayLike, what: str) -> Array:
    """Returns 64-bit ids. A negative one stands for the unsigned id with its bits."""
    if isinstance(source, _PLAIN_IDS):
        # NumPy would make floats of a list that has both small ids and those over 63 bits.
        items = np.array(source, dtype=object)
        wrong = [item for item in items.flat if not isinstance(item, int | np.integer) or not -(2**63) <= int(item) < 2**64]
        if wrong:
            raise TypeError(f"{what} has {wrong[0]!r}; want integers of 64 bits")
        return np.array([int(item) % 2**64 for item in items.flat], np.uint64).reshape(items.shape)
    array = readable(source, what)
    dtype = array.dtype
    if dtype.kind not in "iu":
        raise TypeError(f"{what} has dtype {name_of(dtype)}; want integers")
    return array if dtype.itemsize == 8 and dtype.isnative else array.astype(np.int64)
