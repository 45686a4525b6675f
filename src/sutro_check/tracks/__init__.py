"""The challenge's tracks. A track says what an entry is, how it is judged and what ranks it."""

from pathlib import Path
from typing import Any

from sutro_check.base import layout
from sutro_check.tracks.a100 import A100
from sutro_check.tracks.energy import ENERGY
from sutro_check.tracks.track import Track

__all__ = ["A100", "ENERGY", "TRACKS", "Track", "locate", "track_of"]

TRACKS: tuple[Track[Any], ...] = (ENERGY, A100)


def track_of(entry: Path) -> Track[Any] | None:
    """The track that a path is an entry to. None if it is no entry."""
    return next((track for track in TRACKS if track.holds(entry)), None)


def locate(given: Path) -> Path:
    """The entry that a user means, in either track."""
    return given if track_of(given) else layout.locate(given)
