"""Starts an entry, from the template or from a shipped one."""

import secrets
from pathlib import Path

from sutro_check.base import layout
from sutro_check.errors import InputError
from sutro_check.submission import manifest, source
from sutro_check.submission.folder import LEARNER

_TEMPLATE = Path(__file__).with_name("template")
_SEEDS = range(10**6, 2**31)  # well clear of the pilot seeds


def create(folder: Path, shipped_name: str | None = None) -> None:
    """The entry is named for its folder, and has fresh seeds and no evidence."""
    require_empty(folder)
    files = template() if shipped_name is None else _shipped(shipped_name)
    tier = manifest.parse(files[manifest.FILE_NAME]).tier
    seeds = secrets.SystemRandom().sample(_SEEDS, tier.draws if tier.seeded else 0)
    values = {"name": folder.resolve().name[:200], "contributors": [], "seeds": seeds}
    edited = manifest.with_values(files[manifest.FILE_NAME], values)
    source.write({**files, manifest.FILE_NAME: edited}, folder)


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder; nothing was written")


def template() -> dict[str, bytes]:
    files = source.read(_TEMPLATE)
    files[LEARNER] = files.pop(f"{LEARNER}.txt")  # so named, as it is no module of this package
    return files


def _shipped(name: str) -> dict[str, bytes]:
    shipped = layout.shipped_entries()
    if name not in shipped:
        raise InputError(f"there is no shipped entry {name!r}; there are {', '.join(shipped)}")
    return source.read(shipped[name])
