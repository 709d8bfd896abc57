"""Finds and loads libbraid, and declares its functions."""

import ctypes
import mmap
import os
import struct
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_void_p
from pathlib import Path
from typing import Any

VERSION = 2
PATH = Path(os.environ.get("BRAID_LIBRARY") or Path(__file__).with_name("libbraid.so")).absolute()


class Bytes(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_int64), ("owner", c_int64))


# One letter for each parameter in braid.h.
_TYPES: dict[str, Any] = {
    "h": c_int64,  # a handle or a call
    "n": c_int64,
    "i": c_int,
    "d": c_double,
    "s": c_char_p,
    "p": c_void_p,
    "o": POINTER(c_int64),
    "b": POINTER(Bytes),
}
_FUNCTIONS = {
    "wait": "hd",
    "cancel": "h",
    "stop": "ho",
    "release": "h",
    "describe": "hsbo",
    "report": "hsd",
    "communicator": "so",
    "start": "ho",
    "step": "ho",
    "flush": "ho",
    "refresh": "ho",
    "barrier": "hso",
    "save": "hso",
    "restore": "hso",
    "publish": "hspno",
    "await": "hsbo",
    "suspend": "ho",
    "resume": "hnno",
    "drop_job": "so",
    "dense": "hspnso",
    "table": "hsso",
    "attach": "hspnis",
    "pull": "hpnpno",
    "push": "hpnpno",
    "set_rate": "hdo",
    "push_pull": "hppno",
    "prefetch": "hpno",
    "set": "hpnpno",
    "lookup": "hpnpnpo",
    "rows": "hbbo",
    "data": "hsno",
    "lease": "hioo",
    "end_lease": "hnio",
    "serve": "soo",
    "drain": "ho",
    "seed": "soo",
    "init": "soo",
    "subgroup": "hpno",
    "collect": "hpspnppo",
    "check_arrivals": "ho",
    "reform": "ho",
    "start_timeline": "hso",
    "stop_timeline": "ho",
}


def _unusable(why: object) -> ImportError:
    remedy = 'install braid again, from its wheel or with "pip install ." in a checkout'
    if os.environ.get("BRAID_LIBRARY"):
        remedy = "unset BRAID_LIBRARY, or point it at the library that came with this package"
    return ImportError(f"braid cannot use its C library {PATH}: {why}; {remedy}", name="braid", path=str(PATH))


def _check() -> None:
    """Reads the version from the file, since loading it would start Go's threads."""
    mark = b"libbraid version "
    try:
        with PATH.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
            at = image.find(mark)
            found = image[at + len(mark) : image.find(b"\0", at)].decode() if at >= 0 else None
            if image[:4] == b"\x7fELF":  # whose table of sections comes last
                table, entry, entries = struct.unpack_from("=Q10xHH", image, 0x28)
                if table + entry * entries > len(image):
                    raise _unusable("it is cut short")  # and would crash the loader
    except (OSError, ValueError, struct.error) as error:
        raise _unusable(getattr(error, "strerror", error)) from None
    if found != str(VERSION):
        raise _unusable(f"it is version {found}, and the package needs {VERSION}" if found else "it is not libbraid")


class _Library:
    """Loads at the first call, so that a program may import braid and then fork its workers."""

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("braid_"):
            raise AttributeError(name)
        try:
            library = ctypes.CDLL(str(PATH))
        except OSError as error:
            raise _unusable(f"it does not load, and may be built for another system ({error})") from None
        function = library[name]
        if name == "braid_error":
            function.restype = c_char_p
        else:
            function.argtypes = [_TYPES[letter] for letter in _FUNCTIONS[name.removeprefix("braid_")]]
        setattr(self, name, function)
        return function


_check()
lib = _Library()
