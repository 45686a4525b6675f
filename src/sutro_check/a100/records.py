"""A run's record, in upstream's format. Every figure in a stored one is worked out again.

A record has no signature, so this shows that it agrees with itself and with the source. Only a
run on a card can show that it is true.
"""

import codecs
import hashlib
import importlib.metadata
import itertools
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from sutro_check.a100 import scoring, windows
from sutro_check.a100.scoring import TimedCall
from sutro_check.base.files import write_atomically
from sutro_check.errors import InputError

SCORER = "mnist-a100/1.2.0"
IMAGES_TORCH = "2.12.0+cu130"
OURS = "sutro-check"
"""Our records' versions start with this, and `report` keeps them in evidence/ under this name."""
MAX_RECORDS, MAX_BYTES = 500, 16 << 20
_FILE_NAME = re.compile(r"run-\d+\.json")


class RunRecord(msgspec.Struct, frozen=True):
    version: str
    file: str
    function: str
    source_sha256: str
    band_bp: int
    sandboxed: bool
    holdout: str | None
    device: str = ""
    torch: str = ""
    calls: list[TimedCall] = []
    problems: list[str] = []
    summary: str = ""
    ranked_ms: float | None = None
    energy: dict[str, Any] | None = None

    @property
    def is_ours(self) -> bool:
        return self.version.startswith(f"{OURS}/")

    @property
    def is_the_scorers(self) -> bool:
        return self.version.startswith(f"{SCORER} (")

    @property
    def is_official(self) -> bool:
        """Whether it says that the scorer made it in its sandbox, on upstream's card and image."""
        as_on_modal = self.device.startswith(windows.A100) and self.torch == IMAGES_TORCH
        return self.is_the_scorers and self.sandboxed and as_on_modal

    @property
    def energy_mj(self) -> float | None:
        figure: float | None = (self.energy or {}).get("mj_per_call")
        return figure


class _Wrapped(msgspec.Struct, kw_only=True):
    """A record inside the wrapper that upstream's runner adds. The scorer alone writes none."""

    returncode: int
    stdout: str = ""
    stderr: str = ""
    record: RunRecord | None


@dataclass(frozen=True)
class Stored:
    name: str
    """The file's path, from the entry's folder."""
    returncode: int
    record: RunRecord | None
    """None if the scorer stopped before it had anything to record."""

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def is_claim(self) -> bool:
        """Whether it has the name and the place that upstream gives to an entry's official runs."""
        place = re.fullmatch(r"official|evidence(/official|/reviewer[^/]*)?", self.folder)
        return bool(place and _FILE_NAME.fullmatch(self.name.rpartition("/")[2]))

    @property
    def is_official(self) -> bool:
        return self.is_claim or bool(self.record and self.record.is_official)

    @property
    def failure(self) -> str | None:
        """Why the scorer disqualified the entry, if it did."""
        if self.record and self.record.problems:
            return self.record.problems[0]
        return "the scorer exited with 1" if self.returncode == 1 else None

    @property
    def has_verdict(self) -> bool:
        """False if the scorer itself broke down, which says nothing about the entry."""
        return bool(self.failure or (self.record and self.record.ranked_ms is not None))


def read(folder: Path) -> list[Stored]:
    """The records that are kept with the sources in a folder. Copies of a run count once.

    Authors name them freely, and keep them among other JSON files, so they are known by their
    content. In a folder of official runs, a run-N.json that is no record is an error.
    """
    # A subfolder with a source of its own is another entry, which keeps its own records.
    below = [path for path in folder.glob("*/run-*.json") if not any(path.parent.glob("*.py"))]
    always = ("*.json", "official/*.json", "evidence/**/*.json")
    paths = {*below, *(path for pattern in always for path in folder.glob(pattern))}
    unread = [Stored(path.relative_to(folder).as_posix(), 0, None) for path in paths]
    found: dict[object, Stored] = {}
    for each in sorted(unread, key=lambda each: (not each.is_claim, each.name)):
        try:
            stored = Stored(each.name, *_decode(folder / each.name, folder))
        except (OSError, ValueError, RecursionError, msgspec.MsgspecError) as error:
            if each.is_claim and each.folder != "evidence":
                raise InputError(f"{each.name} is not a record of the scorer's: {error}") from None
            continue
        record = stored.record
        found.setdefault((record.source_sha256, *record.calls) if record else each.name, stored)
        if len(found) > MAX_RECORDS:
            raise InputError(f"the entry has more than the limit of {MAX_RECORDS} records")
    return sorted(found.values(), key=lambda each: each.name)


def _decode(path: Path, folder: Path) -> tuple[int, RunRecord | None]:
    if not (path.resolve().is_relative_to(folder.resolve()) and path.is_file()):
        raise ValueError("it is a special file, or a link out of the folder")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    text = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    content = msgspec.json.decode(text, type=dict[str, Any])
    if "returncode" in content:
        wrapped = msgspec.convert(content, _Wrapped)
        return wrapped.returncode, wrapped.record
    record = msgspec.convert(content, RunRecord)
    return int(bool(record.problems)), record


def write(record: RunRecord, folder: Path) -> Path:
    """Add the next run-N.json to a folder. No earlier run is ever replaced."""
    paths = (folder / f"run-{number}.json" for number in itertools.count(1))
    path = next(path for path in paths if not path.exists())
    printed = "".join(f"{line}\n" for line in (record.version, record.summary, *record.problems))
    wrapped = _Wrapped(returncode=int(bool(record.problems)), stdout=printed, record=record)
    write_atomically(path, msgspec.json.format(msgspec.json.encode(wrapped), indent=1) + b"\n")
    return path


def our_version(missing_sets: list[str]) -> str:
    lacking = f", without {' and '.join(missing_sets)}" if missing_sets else ""
    release = importlib.metadata.version("sutro-check")
    return f"{OURS}/{release} (not an official run: the procedure of {SCORER}{lacking})"


def mismatches(stored: Stored, source: bytes, function: str, band_bp: int) -> list[str]:
    """The ways in which a record does not match this entry. The file's name is not compared."""
    if not (record := stored.record):
        return []
    found = {
        f"it ran {record.function:.80}(), not {function}()": record.function != function,
        f"its band is {record.band_bp} basis points, not {band_bp}": record.band_bp != band_bp,
        f"its version is {record.version!r:.80}, not {SCORER}": not (
            record.is_the_scorers or (record.is_ours and not stored.is_claim)
        ),
        "it ran with no sandbox": stored.is_claim and not record.sandboxed,
        f"it ran on {record.device!r:.80}, and not on an A100": (
            stored.is_claim and bool(record.calls) and not record.device.startswith(windows.A100)
        ),
    }
    others = [mismatch for mismatch, applies in found.items() if applies]
    return [*_other_source(record.source_sha256, source), *others]


def _other_source(recorded_sha256: str, source: bytes) -> list[str]:
    if recorded_sha256 == (own_sha256 := sha256(source)):
        return []
    text = f"its source has the SHA-256 {recorded_sha256:.12}…, and this file has {own_sha256:.12}…"
    plain = source.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    if recorded_sha256 in map(sha256, (plain, plain.replace(b"\n", b"\r\n"))):
        return [f"{text}, only because an editor or git changed its line ends or byte order mark"]
    return [text]


def sha256(source: bytes) -> str:
    """The hash of the exact bytes, line ends included, as the scorer computes it."""
    return hashlib.sha256(source).hexdigest()


def miscalculations(record: RunRecord) -> list[str]:
    """Where a record's verdict, score or energy does not follow from its calls and windows."""
    if record.ranked_ms is None:
        return []  # it claims nothing
    counts = [
        sum(call.dataset == name for call in record.calls) for name in ("mnist", record.holdout)
    ]
    if counts != [scoring.MNIST_CALLS, scoring.HOLDOUT_CALLS] or sum(counts) != len(record.calls):
        return [f"it lacks {scoring.MNIST_CALLS} MNIST and {scoring.HOLDOUT_CALLS} hold-out calls"]
    if problems := scoring.problems(record.calls, record.band_bp):
        return [f"it has a score, but {problem}" for problem in problems]
    return [
        *_differences(
            {"ranked_ms": record.ranked_ms}, {"ranked_ms": scoring.score_ms(record.calls)}
        ),
        *_energy_miscalculations(record),
    ]


class _Device(msgspec.Struct):
    name: str | None = None


class _Readings(msgspec.Struct):
    windows: list[windows.Window]
    device: _Device


def _energy_miscalculations(record: RunRecord) -> list[str]:
    if record.energy is None or record.energy_mj is None:
        return []
    try:
        readings = msgspec.convert(record.energy, _Readings)
    except msgspec.ValidationError as error:
        return [f"it has an energy, but not the readings for it: {error}"]
    if fault := windows.malformed(readings.windows):
        return [fault]
    card, timed_ms = readings.device.name or record.device, scoring.median_mnist_ms(record.calls)
    figures = windows.figures(readings.windows, card, record.band_bp, timed_ms)
    if figures["problems"]:
        return [f"it has an energy, but {problem}" for problem in figures["problems"]]
    stated = record.energy.get("reference")
    reference = _differences(stated if isinstance(stated, dict) else {}, figures["reference"])
    return [*_differences(record.energy, figures), *reference]


def _differences(stated: dict[str, Any], found: dict[str, Any]) -> list[str]:
    """The stated figures that differ from the recomputed ones.

    Floats get a tolerance, because Python 3.12 changed how `sum` rounds.
    """
    return [
        f"its {name} is {stated.get(name)!r:.40}, and its readings give {value:.10g}"
        for name, value in found.items()
        if isinstance(value, int | float) and not _is_close(stated.get(name), value)
    ]


def _is_close(stated: object, value: float) -> bool:
    if not isinstance(stated, int | float) or abs(stated) > 1e300:
        return False
    return math.isclose(stated, value, rel_tol=1e-9, abs_tol=1e-6)
