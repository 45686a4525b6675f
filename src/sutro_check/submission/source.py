"""An entry's source: the files that evidence hashes, and that the worker gets a copy of."""

import hashlib
import json
import os
import re
import stat
import subprocess
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sutro_check.errors import InputError
from sutro_check.submission import report_files
from sutro_check.submission.manifest import FILE_NAME as _MANIFEST

MAX_FILES = 2_000
MAX_BYTES = 512 << 20
_CLUTTER = re.compile(
    r"\..*|.*\.md"  # hidden files and documents
    r"|.*~|#.*#|.*\.(bak|orig|rej|swp)"  # what editors and merges leave
    r"|(?i:thumbs\.db|desktop\.ini)|.*:Zone\.Identifier",  # what Windows leaves
    re.DOTALL,
)
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def read(folder: Path) -> dict[str, bytes]:
    """Every source file by its relative name, read once so that what is hashed is what runs."""
    files: dict[str, bytes] = {}
    total = 0
    for path in _walk(folder, folder, _ignored_by_git(folder)):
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
    """Each file's SHA-256. CRLF counts as LF in text: as in git, any file with no zero byte."""
    return {
        name: hashlib.sha256(data if b"\0" in data else data.replace(b"\r\n", b"\n")).hexdigest()
        for name, data in files.items()
    }


def one_hash(file_hashes: Mapping[str, str]) -> str:
    """One hash for a whole source."""
    return hashlib.sha256(json.dumps(file_hashes, sort_keys=True).encode()).hexdigest()


def write(files: Mapping[str, bytes], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def is_source(folder: Path, name: str) -> bool:
    """Whether a file of this relative name would count as source. The file need not exist.

    Evidence from an earlier release can list files that no longer count. Leave those out when
    comparing it with today's source.
    """
    path = folder / name
    parents = [folder / parent for parent in Path(name).parents[:-1]]
    if _is_clutter(path) or any(_is_left_out_folder(parent, folder) for parent in parents):
        return False
    asked = [name, _MANIFEST]
    return _git(folder, "check-ignore", "--stdin", names=asked) != [name]


def _walk(folder: Path, top: Path, left_out: set[Path]) -> Iterator[Path]:
    reported = report_files.listed(folder)
    left_out = left_out | reported if reported else left_out
    for path in folder.iterdir():
        if path in left_out or _is_left_out_folder(path, top):
            continue
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode):
            yield from _walk(path, top, left_out)
        elif _is_clutter(path):
            continue
        elif stat.S_ISREG(mode):
            yield path
        else:  # a link could hand the learner any file of the judge's
            raise InputError(
                f"{path.name} is a link or a special file: put a plain file in its place"
            )


def _is_clutter(path: Path) -> bool:
    return _CLUTTER.fullmatch(path.name) is not None


def _is_left_out_folder(path: Path, top: Path) -> bool:
    return (
        path.name.startswith(".")
        or path.name in ("__pycache__", "__MACOSX")
        or path == top / "evidence"
        or any((path / mark).exists() for mark in _ENVIRONMENT_MARKS)
    )


def _ignored_by_git(folder: Path) -> set[Path]:
    """The untracked files that git ignores. A tracked file is never one, whatever its name.

    Leaving them out gives a clone, or an archive of it, the same source as the author's folder.
    """
    names = _git(folder, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
    ignored = {folder / name for name in names}
    # An entry that is itself ignored, in a scratch folder say, is no part of that repository.
    return set() if ignored & {folder, folder / _MANIFEST} else ignored


def _git(folder: Path, *words: str, names: Sequence[str] = ()) -> list[str]:
    """The names that git prints: none outside a repository, or without git."""
    # A stranger's folder can hold a git configuration, and core.fsmonitor would run its command.
    command = ["git", "-c", "core.fsmonitor=false", "-C", str(folder), *words, "-z"]
    asked = b"".join(os.fsencode(name) + b"\0" for name in names)
    try:
        done = subprocess.run(command, input=asked, capture_output=True)
    except FileNotFoundError:
        return []
    return [os.fsdecode(name) for name in done.stdout.split(b"\0") if name]
