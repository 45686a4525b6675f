"""One evidence file: a record, when and with what it was made, and the hash of the file before."""

import contextlib
import hashlib
import importlib.metadata
import json
import platform
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

import msgspec

from sutro_check.base.files import write_atomically
from sutro_check.errors import InputError

FORMAT = "sutro-check-evidence/1"
MAX_BYTES = 64 << 20
REMEDY = "Restore evidence/ from version control, or delete it and freeze afresh"
_PACKAGES = (
    *("sutro-check", "numpy", "numba", "llvmlite", "scikit-learn"),
    *("torch", "triton", "nvidia-ml-py"),
)

_Record = TypeVar("_Record")


class _Envelope(msgspec.Struct, forbid_unknown_fields=True):
    format: str
    utc: Annotated[datetime, msgspec.Meta(tz=True)]
    software: dict[str, str]
    previous_sha256: str | None
    record: Any


@dataclass(frozen=True)
class Step(Generic[_Record]):
    name: str
    """The file's path inside the submission."""
    utc: datetime
    software: dict[str, str]
    previous_sha256: str | None
    record: _Record
    sha256: str
    """The hash of the file's canonical JSON, so line ends and indentation don't count."""


def read(folder: Path, name: str, kind: type[_Record]) -> Step[_Record]:
    path = folder / name
    if not path.is_file() or not path.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{name} is not a plain file inside the submission")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{name} is larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        document = json.loads(path.read_bytes())
        if isinstance(document, dict) and (found := document.get("format")) != FORMAT:
            raise ValueError(f"its format is {found!r:.60}, and this version reads {FORMAT!r}")
        envelope = msgspec.convert(document, _Envelope)
        record = msgspec.convert(envelope.record, kind)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(f"{name} can't be read as evidence: {error}. {REMEDY}") from None
    canonical = json.dumps(document, sort_keys=True, separators=(",", ":")).encode()
    digest = hashlib.sha256(canonical).hexdigest()
    return Step(name, envelope.utc, envelope.software, envelope.previous_sha256, record, digest)


def write(folder: Path, name: str, record: _Record, previous: Step[Any] | None) -> Step[_Record]:
    """Add a file after `previous`. The caller holds `chain.writing`."""
    if (folder / name).exists():
        raise InputError(f"{name} exists, and evidence is never overwritten")
    now = datetime.now(UTC)
    # A clock that was set back, or another machine's, must not put the steps out of order.
    utc, link = (max(now, previous.utc), previous.sha256) if previous else (now, None)
    text = msgspec.json.format(
        msgspec.json.encode(_Envelope(FORMAT, utc, _software(), link, record))
    )
    one_line_lists = re.sub(rb"(?<=\[)\n[-\d\s,.e]+(?=\])", lambda m: b"".join(m[0].split()), text)
    write_atomically(folder / name, one_line_lists + b"\n")
    return read(folder, name, type(record))


def _software() -> dict[str, str]:
    versions = {"python": platform.python_version(), "machine": platform.machine()}
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return versions
