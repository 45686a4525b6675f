"""The challenge's tracks. A track says what an entry is, how it is judged and what ranks it."""

from pathlib import Path

from sutro_check.tracks.energy import ENERGY
from sutro_check.tracks.track import Track

__all__ = ["ENERGY", "TRACKS", "Track", "track_of"]

TRACKS = (ENERGY,)


def track_of(entry: Path) -> Track | None:
    """The track that an entry's folder belongs to. None if the folder is no entry."""
    return next((track for track in TRACKS if any(entry.glob(track.entry_file))), None)
