"""Starts an entry, from the template or from a shipped one."""

import json
import re
import secrets
from pathlib import Path

from sutro_check import layout
from sutro_check.errors import InputError
from sutro_check.submission import manifest, source
from sutro_check.submission.folder import LEARNER

_TEMPLATE = Path(__file__).with_name("template")
_SEEDS = range(10**6, 2**31)  # well clear of the pilot seeds


def create(folder: Path, shipped_name: str | None = None) -> None:
    """The entry is named for its folder, and has fresh seeds and no evidence."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder; nothing was written")
    files = template() if shipped_name is None else _shipped(shipped_name)
    tier = manifest.parse(files[manifest.FILE_NAME]).tier
    seeds = secrets.SystemRandom().sample(_SEEDS, tier.draws if tier.seeded else 0)
    text = files[manifest.FILE_NAME].decode()
    name = json.dumps(folder.resolve().name[:200], ensure_ascii=False)
    text = re.sub(r"(?m)^name = .*", lambda _: f"name = {name}", text, count=1)
    text = re.sub(r"(?m)^contributors = \[[^]]*]", "contributors = []", text, count=1)
    text = re.sub(r"(?m)^seeds = \[[^]]*]", f"seeds = {seeds}", text, count=1)
    source.write({**files, manifest.FILE_NAME: text.encode(errors="replace")}, folder)


def template() -> dict[str, bytes]:
    files = source.read(_TEMPLATE)
    files[LEARNER] = files.pop(f"{LEARNER}.txt")  # so named, as it is no module of this package
    return files


def _shipped(name: str) -> dict[str, bytes]:
    shipped = layout.shipped_entries()
    if name not in shipped:
        raise InputError(f"there is no shipped entry {name!r}; there are {', '.join(shipped)}")
    return source.read(shipped[name])
