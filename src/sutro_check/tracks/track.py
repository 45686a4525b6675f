"""What the suite needs to know about a track."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from sutro_check.data.draws import Draw
from sutro_check.tiers import Tier


class Cost(Protocol):
    """One entry's energy and time, in the same units as the entries that it is ranked with."""

    @property
    def energy(self) -> float: ...
    @property
    def time(self) -> float: ...


@dataclass(frozen=True)
class Track:
    name: str
    entry_file: str
    """A folder that holds a file of this name is an entry to the track."""
    tiers: tuple[Tier, ...]
    """The sizes of its tasks, each with its targets and its limits."""
    draws: Callable[[Tier, Sequence[int]], list[Draw]]
    """Makes the draws that an entry is scored on, from its seeds."""
    stages: tuple[str, ...]
    """Its rule files, in the order that they run. A cause is reported before its effects."""
    rank_key: Callable[[Cost], tuple[float, ...]]
    """The entry with the least key ranks first."""
