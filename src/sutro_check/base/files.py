"""The user's cache folder, writes that happen wholly or not at all, and removing a folder."""

import os
import shutil
import subprocess
import uuid
from pathlib import Path

import platformdirs

JUDGES_COMPILED_VARIABLE = "SUTRO_JUDGES_COMPILED"
"""In a learner's environment, this names the judge's `numba_folder`, which it can only read."""


def cache_folder() -> Path:
    """Where downloads, resized tables and compiled code are kept. Safe to delete."""
    folder = os.environ.get("SUTRO_CACHE_DIR") or platformdirs.user_cache_dir("sutro-check")
    return Path(folder).expanduser().absolute()


def numba_folder() -> Path:
    return cache_folder() / "compiled" / "jit"


def can_write_in(folder: Path) -> bool:
    """Makes the folder, if it can."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


def remove_folder(folder: Path) -> None:
    """As far as it can. A learner may have made its folders read-only, or thousands deep."""
    try:
        shutil.rmtree(folder)
    except (OSError, RecursionError):
        for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]) if folder.exists() else ():
            subprocess.run([*command, folder], stderr=subprocess.DEVNULL)  # neither follows links


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old file or the new one, even after a crash or on a full disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.draft")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
