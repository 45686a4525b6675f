"""Starts an entry from the template."""

from pathlib import Path

from sutro_check.errors import InputError
from sutro_check.submission import source
from sutro_check.submission.new import require_empty
from sutro_check.tracks.a100 import ENTRY_FILE, difficulties_in


def create(folder: Path, difficulty: int) -> None:
    """Writes the template to `folder`, with `difficulty` in its call to `mnist.score`."""
    named = difficulties_in(folder.resolve().name)
    if len(named) == 1 and difficulty not in named:  # the name would decide how it is judged
        raise InputError(
            f"the name {folder.name} means difficulty {min(named)}, and --difficulty is "
            f"{difficulty}: make them agree"
        )
    require_empty(folder)
    template = Path(__file__).with_name("template.py.txt").read_bytes()
    code = template.replace(b"difficulty=1", f"difficulty={difficulty}".encode())
    source.write({ENTRY_FILE: code}, folder)
