"""Views DLPack tensors as arrays. numpy.from_dlpack lacks bfloat16, and before NumPy 2.2 its views are read-only."""

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p, py_object
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InvalidError

# NumPy has no bfloat16, so its bits are held under a dtype that says what they are.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])

_ON_HOST = (1, 3, 11)  # plain memory, and that pinned by CUDA and ROCm
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_BFLOAT, _READ_ONLY = 4, 1


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("dims", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("offset", c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (("version", c_uint32 * 2), ("manager", c_void_p * 2), ("flags", c_uint64), ("tensor", _Tensor))


_name_of = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


def view(source: Any, what: str) -> NDArray[Any]:
    """Returns an array that keeps the capsule, whose destructor frees the tensor."""
    device = source.__dlpack_device__()[0]
    if device not in _ON_HOST:
        raise InvalidError(f"{what} is on DLPack device {device!r}; copy it to host memory")
    if getattr(source, "is_neg", bool)():  # PyTorch would export the values without their sign
        raise InvalidError(f"{what} is a negated view; pass its resolve_neg()")
    try:
        capsule = source.__dlpack__(max_version=(1, 0))
    except TypeError:  # a producer from before DLPack 1
        capsule = source.__dlpack__()
    name = _name_of(capsule)
    if name == b"dltensor":
        tensor, read_only = _Tensor.from_address(_pointer_of(capsule, name)), False
    else:
        versioned = _Versioned.from_address(_pointer_of(capsule, name))
        tensor, read_only = versioned.tensor, bool(versioned.flags & _READ_ONLY)
    bfloat = (tensor.code, tensor.bits) == (_BFLOAT, 16)
    if tensor.lanes != 1 or tensor.bits % 8 or not (bfloat or tensor.code in _KINDS):
        raise TypeError(f"{what} has DLPack's dtype {tensor.code} of {tensor.bits} bits; convert it to float32")
    dtype = np.dtype(f"{'u' if bfloat else _KINDS[tensor.code]}{tensor.bits // 8}")
    shape = tuple(tensor.shape[i] for i in range(tensor.dims))
    if 0 in shape:
        array = np.empty(shape, dtype)
    else:
        strides = tuple(tensor.strides[i] * dtype.itemsize for i in range(tensor.dims)) if tensor.strides else None
        data = (tensor.data + tensor.offset, read_only)
        interface = {"data": data, "shape": shape, "strides": strides, "typestr": dtype.str, "version": 3}
        array = np.asarray(SimpleNamespace(__array_interface__=interface, capsule=capsule))
    return array.view(BFLOAT16) if bfloat else array
