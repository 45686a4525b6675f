"""The files that `sutro-check report` writes, which are not source even inside an entry.

A report lists its files in `sutro-report.txt`, beside them. A file that is listed there is neither
hashed nor copied to the learner, so the list can't carry anything to it. A file of the same name
that is not listed is the author's own, and is source as any other.
"""

import re
from collections.abc import Iterable
from pathlib import Path

LIST = "sutro-report.txt"
_HEADING = "# sutro-check report wrote these files. They are not part of the entry's source."
_MAX_BYTES = 1 << 16
NAMES = re.compile(
    r"(report|row)\.md|(result|submission|grid-score)\.json|predictions/draw-[0-9]{2}\.npy"
    r"|program\.(spatial\.json(\.gz)?|parallel\.npz)"
    r"|(read-distance|chip-map|activity)\.(png|svg)|read-distance(\.json|\.csv|-bins\.csv)"
)


def listed(folder: Path) -> set[Path]:
    """The files of the report in `folder`, with the list itself. Empty if there is no report."""
    path = folder / LIST
    if path.is_symlink() or not path.is_file() or path.stat().st_size > _MAX_BYTES:
        return set()
    names = path.read_text("utf-8", errors="replace").splitlines()
    if names[:1] != [_HEADING]:
        return set()
    return {path, *(folder / name for name in names if NAMES.fullmatch(name))}


def listing(names: Iterable[str]) -> bytes:
    """The content of the list."""
    return "\n".join([_HEADING, *sorted({*names} - {LIST}), ""]).encode()
