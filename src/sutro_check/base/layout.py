"""Where the suite and the shipped entries are: in the checkout, or inside the installed package."""

import re
from pathlib import Path

from sutro_check.errors import InputError, UnavailableError

RULE_FILES = "rules/test_*.py"
_PACKAGE = Path(__file__).parents[1]


def require_whole_install() -> None:
    if not all((_PACKAGE / name).is_dir() for name in ("reference", "suite/submissions")):
        raise UnavailableError(
            "this install lacks the suite's folders, as it was made from a clone without symbolic "
            "links: clone again with `git clone -c core.symlinks=true`, and reinstall"
        )


def suite_folder() -> Path:
    return (_PACKAGE / "suite" / "pytest.ini").resolve().parent


def shipped_entries() -> dict[str, Path]:
    """The project's own entries: those that have a link in suite/submissions.

    Anyone's entry may be merged into submissions/. Without a link it stays out of the wheel and
    out of the suite's own tests.
    """
    manifests = sorted(_PACKAGE.glob("suite/submissions/*/submission.toml"))
    return {path.parent.name: path.parent.resolve() for path in manifests}


def locate(given: Path) -> Path:
    """The submission folder that a user means: a path or, failing that, a shipped entry's name."""
    if (given / "submission.toml").exists():
        return given
    if given.name == "submission.toml" and given.is_file():
        return given.parent
    shipped = shipped_entries()
    if str(given) in shipped and not given.exists():
        return shipped[str(given)]
    if given.is_dir():
        raise InputError(
            f"{given} has no submission.toml; `sutro-check new DIR` starts an entry. For the A100 "
            "track, give a Python file to `gate`, `pilot`, `report` or `board`"
        )
    if re.search(r"\.py(:\w+)?$", given.name):
        raise InputError(
            f"{given} is no entry here. An entry to the energy track is a folder. One to the A100 "
            "track is an existing file, and needs neither `freeze` nor `measure`"
        )
    raise InputError(f"{given} is not a folder, nor a shipped entry ({', '.join(shipped)})")


def writable(given: Path) -> Path:
    """As `locate`, for a command that adds evidence: that is never done to an install by name."""
    folder = locate(given)
    if not given.exists():
        raise InputError(
            f"{given} is a shipped entry: copy it with `sutro-check new DIR --from {given}`"
        )
    return folder
