"""Which files a learner may read: the interpreter, packages, compilers and what CUDA needs."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from sutro_check.base import layout

_PACKAGE = Path(__file__).parents[2]
TABLE = _PACKAGE / "data" / "small.npz"
"""MNIST's labels and small images, which lie among the modules that a learner imports."""
SYSTEM_DATA_SETS = Path("/usr/share/datasets")
"""Debian installs Fashion-MNIST here."""

_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "nix/store", "sys", "run/opengl-driver")
_IN_ETC = (
    *("group", "ld.so.*", "localtime", "mime.types", "nsswitch.conf", "os-release", "passwd"),
    *("fonts", "nvidia", "OpenCL", "python3*"),
)
_IN_A_TOOLCHAIN = ("bin", "include", "lib*", "nvvm", "targets", "*-linux-gnu")
_DEVICES = ("null", "zero", "full", "random", "urandom", "nvidia*", "dxg")


@dataclass(frozen=True)
class Readable:
    whole: list[Path]
    """Files, and folders with all that is in them."""
    listable: list[Path]
    """Folders that hold something hidden. Their other contents are in `whole`."""


def readable(hidden: Iterable[Path], also: Iterable[Path] = ()) -> Readable:
    """What this interpreter needs and `also`, without what is `hidden`.

    Landlock can only allow a whole folder, so one that holds something hidden is allowed item by
    item. What is needed stays readable inside a hidden folder: a venv in the entry's, for example.
    """
    packages = [_PACKAGE, *(Path(entry, _PACKAGE.name) for entry in sys.path)]
    copies = [package / part for package in packages for part in ("data/small.npz", "suite")]
    home = Path(os.environ.get("HOME", "/"))
    always = [*copies, layout.suite_folder(), home, Path("/")]
    out = {path.resolve() for path in (*hidden, *always) if os.path.lexists(path)}
    holders = {parent for path in out for parent in path.parents}
    found = Readable([], [])

    def allow(path: Path) -> None:
        if path in out or path.is_symlink():
            return
        if path in holders:
            found.listable.append(path)
            for child in path.iterdir():
                allow(child)
        else:
            found.whole.append(path)

    for root in sorted(needed() | {path.resolve() for path in also if path.exists()}):
        allow(root)
    return found


def needed() -> set[Path]:
    """The folders that running, importing and compiling take, with links followed."""
    paths = [
        *(Path("/", name) for name in _SYSTEM),
        *_matching(Path("/etc"), _IN_ETC),
        *map(Path, (sys.prefix, sys.base_prefix, *sys.path)),
        Path(sys.prefix, "pyvenv.cfg"),
        _PACKAGE,
        *(path for path in _PACKAGE.iterdir() if path.is_symlink()),  # in an editable install
        *map(Path, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)),
        *_toolchains(),
    ]
    return {path.resolve() for path in paths if path.is_absolute() and os.access(path, os.F_OK)}


def devices() -> list[Path]:
    """The device files that a learner may read and write. The driver adds some on first use."""
    return [*_matching(Path("/dev"), _DEVICES)]


def _toolchains() -> Iterator[Path]:
    compilers = ("gcc", "g++", "nvcc", os.environ.get("CC", "cc"), os.environ.get("CXX", "c++"))
    homes = {Path(found).resolve().parent.parent for found in map(shutil.which, compilers) if found}
    homes |= {Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if name in os.environ}
    for home in homes:
        yield from _matching(home, _IN_A_TOOLCHAIN)
    if ninja := shutil.which("ninja"):
        yield Path(ninja)


def _matching(folder: Path, patterns: Iterable[str]) -> Iterator[Path]:
    for pattern in patterns:
        yield from folder.glob(pattern)
