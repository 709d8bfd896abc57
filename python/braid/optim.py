"""The rules by which shards turn gradients into values. See docs/rules.md."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from .errors import InvalidError


@dataclass(frozen=True)
class Clip:
    """Bounds each push: first each element's magnitude, then the L2 norm of the push or of each row."""

    value: float | None = None
    norm: float | None = None


@dataclass(frozen=True)
class Linear:
    """Rises over `warmup` steps, then falls in a straight line to `floor` times the rate at step `steps`."""

    kind: ClassVar[str] = "linear"
    steps: int = 0
    warmup: int = 0
    floor: float = 0


@dataclass(frozen=True)
class Cosine:
    """Linear, but along half a cosine wave."""

    kind: ClassVar[str] = "cosine"
    steps: int = 0
    warmup: int = 0
    floor: float = 0


@dataclass(frozen=True)
class Exponential:
    """Rises over `warmup` steps, then multiplies the rate by `factor` every `steps` steps."""

    kind: ClassVar[str] = "exponential"
    steps: int
    factor: float
    warmup: int = 0


@dataclass(frozen=True)
class Rule:
    """The base of the rules. There can be no others, since shards run no user code."""

    rate: float
    _: KW_ONLY
    clip: Clip | None = None
    schedule: Linear | Cosine | Exponential | None = None

    def __post_init__(self) -> None:
        # The library would take a zero for the field's default.
        for name in ("momentum", "beta", "beta1", "beta2", "epsilon"):
            if getattr(self, name, None) == 0:
                remedy = "use SGD" if name == "momentum" else "use a tiny number, such as 1e-30"
                raise InvalidError(f"{type(self).__name__} cannot have {name}=0; {remedy}")


@dataclass(frozen=True)
class SGD(Rule):
    """w -= rate * (g + decay * w)."""

    kind: ClassVar[str] = "sgd"
    decay: float = 0


@dataclass(frozen=True)
class Momentum(Rule):
    """SGD along a decaying sum of gradients."""

    kind: ClassVar[str] = "momentum"
    momentum: float = 0.9
    nesterov: bool = False
    decay: float = 0


@dataclass(frozen=True)
class Adagrad(Rule):
    """Divides each value's step by the root of its summed squared gradients."""

    kind: ClassVar[str] = "adagrad"
    accumulator: float = 0
    epsilon: float = 1e-10


@dataclass(frozen=True)
class RowAdagrad(Rule):
    """Adagrad with one sum for a whole row of a table."""

    kind: ClassVar[str] = "row_adagrad"
    accumulator: float = 0
    epsilon: float = 1e-10


@dataclass(frozen=True)
class Adam(Rule):
    """Adam, in which each row of a table counts its own updates."""

    kind: ClassVar[str] = "adam"
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8


@dataclass(frozen=True)
class AdamW(Adam):
    """Adam with decoupled weight decay."""

    kind: ClassVar[str] = "adamw"
    decay: float = 0


@dataclass(frozen=True)
class FTRL(Rule):
    """FTRL-Proximal, whose L1 term keeps weak features at zero."""

    kind: ClassVar[str] = "ftrl"
    beta: float = 1
    l1: float = 0
    l2: float = 0
