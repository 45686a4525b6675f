"""What the suite needs to know about a track."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from sutro_check.tiers import Tier

_Draw = TypeVar("_Draw")


class Rankable(Protocol):
    """One entry's energy and time, in the same units as the entries that it is ranked with."""

    @property
    def energy(self) -> float: ...
    @property
    def time(self) -> float: ...


@dataclass(frozen=True)
class Track(Generic[_Draw]):
    name: str
    entry_file: str
    """The file by which an entry's folder is usually known."""
    holds: Callable[[Path], bool]
    """Whether a path is an entry to the track."""
    tiers: tuple[Tier, ...]
    """The sizes of its tasks, each with its targets and its limits."""
    draws: Callable[[Tier, Sequence[int]], list[_Draw]]
    """Makes the draws that some seeds give."""
    stages: tuple[str, ...]
    """Its rule files, in the order that they run. A cause is reported before its effects."""
    rank_key: Callable[[Rankable], tuple[float, ...]]
    """The entry with the least key ranks first."""
