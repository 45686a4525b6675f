"""An entry, read once: the file, the function and the difficulty that a user means."""

import ast
import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from sutro_check.a100 import records, static
from sutro_check.errors import InputError
from sutro_check.tracks import ENERGY, TRACKS
from sutro_check.tracks.a100 import BANDS_BP, ENTRY_FILE, difficulties_in, path_and_function

_MOST_READ_BYTES = 1 << 20
_NO_ENTRY = re.compile("verify.*|mnist|run_modal")
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class A100Entry:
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
        return records.sha256(self.source)

    def violations(self) -> list[str]:
        found = static.violations(self.source, self.function)
        if self.function is None and not found:
            found = [static.Violation(None, "has no function at its top level")]
        return [violation.at(self.path.name) for violation in found]

    def stored(self) -> tuple[list[records.Stored], list[records.Stored]]:
        """The folder's stored records: those that count as this entry's, and the others.

        A folder may also keep runs of baselines, of earlier versions and of its other entries.
        """
        found = records.read(self.path.parent)
        siblings = {*map(_sha256, _sources_in(self.path.parent))} - {self.source_sha256}
        owns_the_folder = self.path.name == ENTRY_FILE or not siblings
        scored = {r.source_sha256 for each in found if (r := each.record) and not r.is_ours}

        def speaks(stored: records.Stored) -> bool:
            if not (record := stored.record):
                return stored.is_claim
            is_a_siblings = record.source_sha256 in siblings
            if stored.is_claim and not is_a_siblings:
                return True
            if (record.function, record.band_bp) != (self.function, self.band_bp):
                return False
            if record.source_sha256 == self.source_sha256:
                return True
            # If the scorer never ran this source, count its runs of another version, so that the
            # mismatch is reported.
            in_evidence = stored.name.startswith("evidence/") and not is_a_siblings
            unscored = self.source_sha256 not in scored and not record.is_ours
            return unscored and (in_evidence or owns_the_folder)

        return [*filter(speaks, found)], [each for each in found if not speaks(each)]


def load(given: Path, difficulty: int | None = None) -> A100Entry:
    """`given` is a file or a folder, with or without `:FUNC`."""
    whole, function = path_and_function(given)
    path, *others = separately(whole, difficulty)
    if others:
        names = ", ".join(part.name for part in (path, *others))
        raise InputError(f"{whole} holds several entries, so name one: {names}")
    if path.is_dir():
        path = _file_in(path)
    source = _read(path)
    module = static.parse(source)
    functions = static.functions(module) if isinstance(module, ast.Module) else []
    called, asked = _scoring_call(module) if isinstance(module, ast.Module) else (set(), set())

    @functools.cache
    def recorded(of_this_source: bool) -> list[records.RunRecord]:
        found = [stored.record for stored in records.read(path.parent) if stored.record]
        own = [record for record in found if record.source_sha256 == records.sha256(source)]
        return own if of_this_source else own or found

    def named_difficulties() -> Iterator[set[int]]:
        yield difficulties_in(path.stem)
        yield difficulties_in(path.parent.resolve().name)
        yield _difficulties_of(recorded(True))
        yield asked  # authors copy the main guard from an example, and may never run it
        yield _difficulties_of(recorded(False))

    if functions and not function:
        function = _only(functions) or _only(called.intersection(functions))
        function = function or _only({r.function for r in recorded(False)} & {*functions})
        if not function:
            raise InputError(
                f"{path.name} has {len(functions)} functions at its top level: name the entry's, "
                f"as in {path}:{functions[-1]}"
            )
    difficulty = difficulty or next(filter(None, map(_only, named_difficulties())), None)
    if difficulty not in BANDS_BP:
        raise InputError(
            f"the difficulty of {path.name} is not known: give --difficulty N, from 1 to 5, or put "
            "it in the folder's name, as in NAME-d3-DATE"
        )
    return A100Entry(path, source, function, difficulty)


def separately(given: Path, difficulty: int | None = None) -> list[Path]:
    """The entries in a folder that has several, or those of them that are of one difficulty.

    They are its files and subfolders with a difficulty in their names, and its subfolders with a
    submission.py. Any other path is one entry.
    """
    if not given.is_dir() or any((given / track.entry_file).exists() for track in TRACKS):
        return [given]
    if given.resolve().name == "submissions":  # only some of its entries would be recognised
        return [given]
    sources = _sources_in(given)
    folders = [path for path in sorted(given.iterdir()) if _is_an_entrys_folder(path)]
    named = [path for path in (*sources, *folders) if difficulties_in(path.stem)]
    if not folders and len(named) < 2:
        return [given]
    parts = sorted({*(named or sources), *folders})
    if difficulty:
        parts = [part for part in parts if difficulty in difficulties_in(part.stem)]
    return parts or [given]


def _is_an_entrys_folder(path: Path) -> bool:
    if path.name == "evidence" or ENERGY.holds(path):
        return False
    return (path / ENTRY_FILE).exists() or bool(difficulties_in(path.stem) and _sources_in(path))


def _file_in(folder: Path) -> Path:
    sources = _sources_in(folder)
    if found := _only(sources) or _only(path for path in sources if path.name == ENTRY_FILE):
        return found
    hashes = {stored.record.source_sha256 for stored in records.read(folder) if stored.record}
    found = _only(path for path in sources if difficulties_in(path.stem))
    if found := found or _only(path for path in sources if _sha256(path) in hashes):
        return found
    names = ", ".join(path.name for path in sources) or "none"
    raise InputError(
        f"name the entry's file in {folder}, or call it {ENTRY_FILE}; there are {names}"
    )


def _sources_in(folder: Path) -> list[Path]:
    """The folder's Python files that may be entries: not upstream's scripts, nor `verify*.py`."""
    files = filter(Path.is_file, folder.glob("*.py"))
    return sorted(path for path in files if not _NO_ENTRY.fullmatch(path.stem))


def _difficulties_of(found: Iterable[records.RunRecord]) -> set[int]:
    bands_bp = {record.band_bp for record in found}
    return {difficulty for difficulty, band_bp in BANDS_BP.items() if band_bp in bands_bp}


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
        return records.sha256(_read(path))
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
