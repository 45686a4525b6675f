"""An entry's `requirements.txt`: what it may say, and how CI installs it."""

import importlib.metadata
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from sutro_check.base import layout
from sutro_check.errors import InputError, UnavailableError

FILE_NAME = "requirements.txt"
PINNED = ("llvmlite", "numba", "numpy")
"""The suite's own code uses these in the learner's process, so an entry can't replace them."""

CI_MACHINE = {
    "python_version": "3.12",
    "python_full_version": "3.12.0",
    "sys_platform": "linux",
    "platform_system": "Linux",
    "platform_machine": "x86_64",
}
"""What environment markers see in the workflow."""

_ARCHIVE = re.compile(r"\.(whl|zip|tar|t?gz|tbz|bz2|t?xz|t?lz|lzma)$", re.IGNORECASE)


def check(files: Mapping[str, bytes]) -> list[Requirement]:
    """The packages that CI must provide for this source. Raises what CI would refuse it for."""
    wanted = []
    for number, requirement in _parse(files.get(FILE_NAME, b"")):
        name = canonicalize_name(requirement.name)
        if name not in PINNED:
            wanted.append(requirement)
        elif not requirement.specifier.contains(pin := _pins()[name]):
            raise InputError(
                f"{FILE_NAME}, line {number}: {requirement} conflicts with the suite's pin "
                f"{name}=={pin}. Allow that version, or remove the line"
            )
    return wanted


def install(files: Mapping[str, bytes], target: Path) -> None:
    """Install what is missing, from wheels only, in a folder that the judge does not import."""
    if not (missing := [str(each) for each in check(files) if not _is_installed(each)]):
        return
    pins = [f"{name}=={importlib.metadata.version(name)}" for name in PINNED]
    (constraints := target / "constraints.txt").write_text("\n".join(pins))
    pip = [sys.executable, "-P", "-m", "pip", "install", "--only-binary=:all:", "--quiet"]
    pip.append("--disable-pip-version-check")
    done = subprocess.run(
        [*pip, f"--target={target}", f"--constraint={constraints}", *missing],
        cwd=target,
        capture_output=True,
    )
    if not done.returncode:
        return
    said = done.stderr.decode(errors="replace")
    # pip also reports "No matching distribution" when it has retried an index in vain.
    if re.search("No matching distribution|ResolutionImpossible", said) and "Retrying" not in said:
        raise InputError(
            f"{FILE_NAME} can't be installed from wheels beside the suite's pins "
            f"({', '.join(pins)}):\n{said[-2_000:]}"
        )
    raise UnavailableError(f"pip could not install {FILE_NAME} here:\n{said[-2_000:]}")


def _parse(content: bytes) -> Iterator[tuple[int, Requirement]]:
    """Each requirement that applies in CI, with its line number.

    Options, paths and URLs are refused, because installing them could run code.
    """
    for number, line in enumerate(content.decode("utf-8-sig", errors="replace").splitlines(), 1):
        if not (text := line.partition("#")[0].strip()):
            continue
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            requirement = None
        if requirement is None or requirement.url or _ARCHIVE.search(requirement.name):
            raise InputError(
                f"{FILE_NAME}, line {number}: give a package's name and version, in UTF-8. "
                "CI refuses options, paths and URLs"
            )
        if requirement.marker is None or requirement.marker.evaluate(CI_MACHINE):
            yield number, requirement


def _pins() -> dict[str, str]:
    """The version of each package that the workflow installs the suite with."""
    content = (layout.suite_folder() / "constraints.txt").read_bytes()
    return {
        canonicalize_name(pin.name): str(pin.specifier).removeprefix("==")
        for _, pin in _parse(content)
    }


def _is_installed(requirement: Requirement) -> bool:
    try:
        version = importlib.metadata.version(requirement.name)
    except importlib.metadata.PackageNotFoundError:
        return False
    return not requirement.extras and requirement.specifier.contains(version, prereleases=True)
