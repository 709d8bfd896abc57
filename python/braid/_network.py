"""Settings that several kinds of node share."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypedDict

Path: TypeAlias = str | os.PathLike[str]
# HOST:PORT addresses, in a list or separated by commas.
Seeds: TypeAlias = str | Sequence[str]


@dataclass(frozen=True)
class Certificates:
    """PEM files: a node's certificate and key, and the authority that signed those of all nodes."""

    cert: Path
    key: Path
    ca: Path


@dataclass(frozen=True)
class Checkpoints:
    """Asks for a checkpoint under `dir` every so many seconds, and keeps the newest."""

    dir: Path
    every: float | None = None
    keep: int | None = None


class NodeSettings(TypedDict, total=False):
    """The fields of the same names in Go. Times are seconds, and `logger` is the lowest level that is shown."""

    advertise: str
    http: str
    secret: str
    certificates: Certificates
    insecure: bool
    timeout: float
    logger: Literal["debug", "info", "warn", "error"]
