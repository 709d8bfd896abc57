"""The values of a table's rows before they are first pushed. See docs/tables.md."""

from dataclasses import dataclass
from typing import ClassVar, TypeAlias


@dataclass(frozen=True)
class Constant:
    """Starts every element at `value`."""

    kind: ClassVar[str] = "constant"
    value: float


@dataclass(frozen=True)
class Uniform:
    """Draws elements evenly from within ±scale."""

    kind: ClassVar[str] = "uniform"
    scale: float


@dataclass(frozen=True)
class Normal:
    """Draws elements with mean 0 and standard deviation `std`."""

    kind: ClassVar[str] = "normal"
    std: float


Init: TypeAlias = Constant | Uniform | Normal
