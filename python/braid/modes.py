"""When trainers exchange updates, and in what form. See docs/modes.md. None is a field's default in Go."""

from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

from .optim import SGD, Momentum


@dataclass(frozen=True)
class Async:
    """Updates leave in the background, and no trainer waits for another."""

    kind: ClassVar[str] = "async"


@dataclass(frozen=True)
class Bounded:
    """Async, but step waits until no trainer is more than `staleness` steps behind."""

    kind: ClassVar[str] = "bounded"
    staleness: int


@dataclass(frozen=True)
class Sync:
    """Each step is a round, which applies the rule once to the mean of the trainers' pushes."""

    kind: ClassVar[str] = "sync"


@dataclass(frozen=True)
class HalfAsync:
    """Sync, but a round closes once `quorum` trainers are in and `grace` seconds have passed."""

    kind: ClassVar[str] = "half_async"
    quorum: int | None = None
    grace: float | None = None


@dataclass(frozen=True)
class Geo:
    """GeoSGD: trainers move their own copies, and exchange the movement every `steps` steps."""

    kind: ClassVar[str] = "geo"
    steps: int | None = None
    max_steps: int | None = None
    combine: Literal["overlap", "blend", "leap", "paddle", "sum"] | None = None


@dataclass(frozen=True)
class DiLoCo:
    """Geo in rounds, whose mean movement is the gradient of an outer rule."""

    kind: ClassVar[str] = "diloco"
    steps: int | None = None
    fragments: int | None = None
    quorum: int | None = None
    grace: float | None = None
    outer: SGD | Momentum | None = None


# A name stands for the mode with its defaults.
Mode: TypeAlias = Async | Bounded | Sync | HalfAsync | Geo | DiLoCo | str


@dataclass(frozen=True)
class Codecs:
    """How values travel, by the names in docs/compression.md. A str in its place is the codec of pushes."""

    push: str | None = None
    pull: str | None = None
    flush: str | None = None
