"""An entry, read once: the file, the function and the difficulty that a user means."""

import ast
import functools
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from sutro_check.a100 import records, static
from sutro_check.errors import InputError
from sutro_check.tracks import TRACKS
from sutro_check.tracks.a100 import BANDS_BP, ENTRY_FILE, difficulties_in, path_and_function

_MOST_READ_BYTES = 1 << 20
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Entry:
    path: Path
    source: bytes
    function: str | None
    """None only if the source does not parse, or has no function."""
    difficulty: int

    @property
    def band_bp(self) -> int:
        return BANDS_BP[self.difficulty]

    @functools.cached_property
    def source_sha256(self) -> str:
        """Of the exact bytes, as in upstream's records."""
        return hashlib.sha256(self.source).hexdigest()

    def faults(self) -> list[str]:
        found = static.faults(self.source, self.function)
        if self.function is None and not found:
            found = [static.Fault(None, "has no function at its top level")]
        return [fault.at(self.path.name) for fault in found]

    def stored(self) -> tuple[list[records.Stored], list[records.Stored]]:
        """The records in evidence/ that speak for this entry, and the others.

        A folder may also keep runs of baselines, of earlier versions and of its other entries.
        """
        found = records.read(self.path.parent)
        siblings = {*map(_sha256, _sources_in(self.path.parent))} - {self.source_sha256}
        hashes = {each.record.source_sha256 for each in found if each.record}

        def speaks(stored: records.Stored) -> bool:
            if not (record := stored.record):
                return stored.is_claim
            if stored.is_claim or record.source_sha256 in siblings:
                return record.source_sha256 not in siblings
            if (record.function, record.band_bp) != (self.function, self.band_bp):
                return False
            # If no record is of this source, the file has changed since its official runs.
            changed = self.source_sha256 not in hashes and not record.is_ours
            return record.source_sha256 == self.source_sha256 or changed

        return [*filter(speaks, found)], [each for each in found if not speaks(each)]


def load(given: Path, difficulty: int | None = None) -> Entry:
    """`given` is a file or a folder, with or without `:FUNC`."""
    path, function = path_and_function(given)
    if path.is_dir():
        path = _file_in(path, difficulty)
    source = _read(path)
    module = static.parse(source)
    functions = static.functions(module) if isinstance(module, ast.Module) else []
    called, asked = _scoring_call(module) if isinstance(module, ast.Module) else (set(), set())

    @functools.cache
    def recorded() -> list[records.Record]:
        digest = hashlib.sha256(source).hexdigest()
        found = [stored.record for stored in records.read(path.parent) if stored.record]
        return [record for record in found if record.source_sha256 == digest] or found

    if functions and not function:
        function = _only(functions) or _only(called.intersection(functions))
        function = function or _only({record.function for record in recorded()} & {*functions})
        if not function:
            raise InputError(
                f"{path.name} has {len(functions)} functions at its top level: name the entry's, "
                f"as in {path}:{functions[-1]}"
            )
    named = (difficulties_in(path.stem), difficulties_in(path.parent.resolve().name), asked)
    difficulty = difficulty or next(filter(None, map(_only, named)), None)
    difficulty = difficulty or _only(
        {level for level, band in BANDS_BP.items() for r in recorded() if r.band_bp == band}
    )
    if difficulty not in BANDS_BP:
        raise InputError(
            f"the difficulty of {path.name} is not known: give --difficulty N, from 1 to 5, or put "
            "it in the folder's name, as in NAME-d3-DATE"
        )
    return Entry(path, source, function, difficulty)


def separately(given: Path) -> list[Path]:
    """The entries of a folder that has a file, or a folder, for each of several difficulties.

    Any other path is one entry.
    """
    if not given.is_dir() or any((given / track.entry_file).exists() for track in TRACKS):
        return [given]
    parts = [*_sources_in(given), *(path for path in sorted(given.iterdir()) if _sources_in(path))]
    parts = [path for path in parts if difficulties_in(path.stem)]
    return parts if len(parts) > 1 else [given]


def _file_in(folder: Path, difficulty: int | None) -> Path:
    sources = _sources_in(folder)
    if found := _only(sources) or _only(path for path in sources if path.name == ENTRY_FILE):
        return found
    levels = {difficulty} if difficulty else {*BANDS_BP}
    hashes = {stored.record.source_sha256 for stored in records.read(folder) if stored.record}
    found = _only(path for path in sources if levels & difficulties_in(path.stem))
    if found := found or _only(path for path in sources if _sha256(path) in hashes):
        return found
    names = ", ".join(path.name for path in sources) or "none"
    raise InputError(
        f"name the entry's file in {folder}, or call it {ENTRY_FILE}; there are {names}"
    )


def _sources_in(folder: Path) -> list[Path]:
    """Many folders also hold a script that checks their records, which is no entry."""
    files = filter(Path.is_file, folder.glob("*.py"))
    return sorted(path for path in files if not path.name.startswith("verify"))


def _read(path: Path) -> bytes:
    if path.is_symlink():  # it could show any file of the judge's in a message
        raise InputError(f"{path.name} is a link: name the file itself, or put it in its place")
    try:
        with path.open("rb") as file:
            source = file.read(_MOST_READ_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}") from None
    if len(source) > _MOST_READ_BYTES:
        raise InputError(f"{path.name} is far larger than the limit of {static.MAX_BYTES:,} bytes")
    return source


def _sha256(path: Path) -> str | None:
    try:
        return hashlib.sha256(_read(path)).hexdigest()
    except InputError:
        return None


def _scoring_call(module: ast.Module) -> tuple[set[str], set[int]]:
    """The functions and the difficulties that the file passes to `mnist.score`."""
    functions, difficulties = set(), set()
    for node in ast.walk(module):
        if isinstance(node, ast.Call) and static.spelling(node.func) == "mnist.score":
            given = dict(zip(("method", "difficulty"), node.args, strict=False))
            given |= {keyword.arg or "": keyword.value for keyword in node.keywords}
            functions.add(static.spelling(given.get("method", node)))
            match given.get("difficulty", ast.Constant(1)):
                case ast.Constant(int(difficulty)):
                    difficulties.add(difficulty)
    return functions, difficulties


def _only(values: Iterable[_Value]) -> _Value | None:
    found = [*values]
    return found[0] if len(found) == 1 else None
