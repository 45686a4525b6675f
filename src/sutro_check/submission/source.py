"""An entry's source: the files that evidence hashes, and that the worker gets a copy of."""

import hashlib
import os
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path

from sutro_check.errors import InputError

MAX_FILES = 2_000
MAX_BYTES = 512 << 20


def read(folder: Path) -> dict[str, bytes]:
    """Every source file by its relative name, read once so that what is hashed is what runs."""
    files: dict[str, bytes] = {}
    total = 0
    for path in _walk(folder, top=True):
        total += path.stat().st_size
        if len(files) == MAX_FILES or total > MAX_BYTES:
            raise InputError(
                f"the folder holds more than the limit of {MAX_FILES:,} source files or "
                f"{MAX_BYTES >> 20} MiB: move data and environments out of it"
            )
        # macOS decomposes accents in file names, and Linux keeps them as they were typed.
        name = unicodedata.normalize("NFC", path.relative_to(folder).as_posix())
        if not name.isprintable():
            raise InputError(f"rename {name!a}: its name is not printable text")
        files[name] = path.read_bytes()
    return dict(sorted(files.items()))


def hashes(files: Mapping[str, bytes]) -> dict[str, str]:
    """Line ends don't count in text, which as for git is any file without a zero byte."""
    return {
        name: hashlib.sha256(data if b"\0" in data else data.replace(b"\r\n", b"\n")).hexdigest()
        for name, data in files.items()
    }


def write(files: Mapping[str, bytes], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _walk(folder: Path, top: bool = False) -> Iterator[Path]:
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name
            if name.startswith(".") or name == "__pycache__" or (top and name == "evidence"):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from _walk(Path(entry))
            elif name.endswith(".md"):
                continue
            elif entry.is_file(follow_symlinks=False):
                yield Path(entry)
            else:  # a link could hand the learner any file of the judge's
                raise InputError(
                    f"{name} is a link or a special file: put a plain file in its place"
                )
