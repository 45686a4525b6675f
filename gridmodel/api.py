"""What callers need of a grid program, whatever its form."""

import gzip
import io
import math
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Literal, Protocol, TypeAlias, runtime_checkable

from sutro_check.base.arrays import Outputs, Uint32s
from sutro_check.errors import InputError
from sutro_check.gridmodel.results import Score, Traffic
from sutro_check.gridmodel.serial import spatial_json, writers
from sutro_check.gridmodel.serial.program import SerialProgram

MAX_FILE_BYTES = 2**30
"""The limit holds both before a file is unzipped and after."""
DROPPED_KEY = "dropped_regions"
"""The key in a program's metadata under which `tune` lists the regions that it has dropped."""

Executor: TypeAlias = Callable[[Uint32s], Outputs]
"""Runs a program on an input tape. Returns the output tape as "labels", and each region's words."""


@runtime_checkable
class Program(Protocol):
    """A verified program. Each form of program implements this."""

    @property
    def form(self) -> Literal["serialized", "parallel"]: ...

    @property
    def instructions(self) -> int:
        """How many a run executes."""

    @property
    def upstream_refusal(self) -> str | None: ...

    def dumps(self) -> bytes: ...
    def score(self) -> Score: ...
    def traffic(self) -> Traffic: ...
    def executor(self) -> Executor: ...


def load(path: Path | str) -> Program:
    """Read and verify a file, which need not be trusted."""
    try:
        with Path(path).open("rb") as file:
            return loads(_read_within_limit(file))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def loads(content: bytes) -> Program:
    """Parse and verify a file's content, gzipped or not."""
    if content.startswith(b"\x1f\x8b"):
        try:
            content = _read_within_limit(gzip.GzipFile(fileobj=io.BytesIO(content)))
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"the gzip data is damaged: {error}") from None
    _require_size(len(content))
    if content.startswith(b"PK"):  # a zip archive
        from sutro_check.gridmodel.parallel import archive, program  # imports numba

        return program.ParallelProgram(archive.loads(content))
    # Each form of a large program takes hundreds of megabytes, so each is freed in its turn.
    text = spatial_json.text_of(content)
    del content
    listing = spatial_json.loads(text)
    del text
    return SerialProgram(listing)


def dumps(program: Program, lines: bool = False) -> bytes:
    """The program's file. With `lines`, it also carries the source lines for `loads` to restore."""
    if lines and isinstance(program, SerialProgram):
        return spatial_json.with_lines(program.listing)
    return program.dumps()


def score(program: Program) -> Score:
    return program.score()


def upstream_refusal(program: Program) -> str | None:
    """Why upstream's scorer refuses the program, or None if it accepts it."""
    return program.upstream_refusal


def last_writer(program: Program, region: str, word: int) -> str | None:
    """The source line that gave a word its final value, or None if that is not known.

    `word` is a flat index, and the region "labels" is the output tape.
    """
    if not isinstance(program, SerialProgram) or not program.listing.lines:
        return None
    number = writers.last_writer(program.table, region, word)
    return None if number is None else program.listing.lines[number]


def dropped_regions(program: Program) -> list[str]:
    """The regions that `tune` has dropped from the program, as its metadata lists them."""
    match program.listing.notes if isinstance(program, SerialProgram) else None:
        case {"metadata": dict(metadata)} if isinstance(metadata.get(DROPPED_KEY), list):
            return [name for name in metadata[DROPPED_KEY] if isinstance(name, str)]
    return []


def executor(program: Program, time_s: float = math.inf, runs: int = 2) -> Executor:
    """Compiles a function that runs the program. It is thread-safe, and releases the GIL.

    `runs` is about how often it will be called: more runs repay compiling more of the program.
    A run that passes `time_s` raises `InputError`. A parallel program has no loops, so the limits
    on its file already bound its time.
    """
    if isinstance(program, SerialProgram):
        return program.executor(time_s, runs)
    return program.executor()


def require_budget(program: Program, limit: int, remedy: str, runs: int = 1) -> None:
    """Refuse work that would take too long. `remedy` says how the caller's limit is lifted."""
    if (work := runs * program.instructions) > limit:
        raise InputError(
            f"{'a run' if runs == 1 else f'{runs:,} runs'} would execute {work:,} instructions, "
            f"and the budget is {limit:,}; {remedy}"
        )


def _read_within_limit(file: io.BufferedIOBase) -> bytes:
    content = io.BytesIO()
    while chunk := file.read(2**22):
        content.write(chunk)
        _require_size(content.tell())
    return content.getvalue()


def _require_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"the program is larger than {MAX_FILE_BYTES >> 20:,} MiB, the limit")
