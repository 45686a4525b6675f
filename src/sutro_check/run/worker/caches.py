"""Compiled code, carried from an entry's warm-up to its later jobs.

A job compiles into its own folder, which is deleted after it. Only a warm-up's is kept, as one
frozen file, and a warm-up sees none of the task's data. Each later job gets a private copy, so no
run can leave anything for another. The judge never loads what is in these files.
"""

import contextlib
import functools
import hashlib
import os
import stat
import sys
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from sutro_check.base.files import cache_folder, write_atomically

MAX_BYTES = 256 << 20
MAX_FILES = 20_000
"""A larger cache is not kept, and each job compiles for itself."""
_STORE_BYTES = 2 << 30
_PACKAGE = Path(__file__).parents[2]
_NAMES_ITS_FOLDER = (".json", ".py")
"""Triton's index of a kernel's files, and inductor's generated code, hold absolute paths."""


class File(msgspec.Struct, array_like=True):
    content: bytes
    mode: int
    modified_ns: int


class Frozen(msgspec.Struct):
    files: dict[str, File]
    """By their names in the job's folder."""
    folder: str
    """Where the warm-up ran."""
    libraries: list[str]
    """What it imported, for the server to preload."""
    software: str
    """`software()` at the time. With other software the files may be of no use."""

    def copy_to(self, folder: Path) -> None:
        for parent in {(folder / name).parent for name in self.files}:
            parent.mkdir(parents=True, exist_ok=True)
        for name, file in self.files.items():
            path, content = folder / name, file.content
            if name.endswith(_NAMES_ITS_FOLDER):
                content = content.replace(os.fsencode(self.folder), bytes(folder))
            path.write_bytes(content)
            path.chmod(file.mode)
            os.utime(path, ns=(file.modified_ns, file.modified_ns))


def variables(folder: Path) -> dict[str, str]:
    """The environment that sends each compiler's cache into the job's folder."""
    compiled = folder / "cache" / "compiled"
    return {
        "SUTRO_CACHE_DIR": str(folder / "cache"),
        "XDG_CACHE_HOME": str(compiled),
        "CUDA_CACHE_PATH": str(compiled / "cuda"),
        "TORCH_EXTENSIONS_DIR": str(compiled / "extensions"),
        "TORCHINDUCTOR_CACHE_DIR": str(compiled / "inductor"),
        "TRITON_CACHE_DIR": str(compiled / "triton"),
    }


def key(files: Mapping[str, bytes], *settings: object) -> str:
    """Names one entry's caches. Two entries never share one, as either could poison it."""
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    return hashlib.sha256(repr((sorted(hashes.items()), settings)).encode()).hexdigest()[:32]


@functools.cache
def software(packages: Path | None) -> str:
    """Changes when Python does, when a package is installed, and when this one is edited."""
    paths = [Path(entry) for entry in sys.path if entry.endswith("-packages")]
    paths += [packages] if packages else []
    for parent, folders, names in os.walk(_PACKAGE, followlinks=True):
        folders[:] = sorted({*folders} - {"suite", "__pycache__"})
        paths += [Path(parent, name) for name in sorted(names)]
    times = [path.stat().st_mtime_ns for path in paths if path.exists()]
    return hashlib.sha256(repr((sys.version, times)).encode()).hexdigest()


def freeze(folder: Path, libraries: list[str], software: str) -> Frozen:
    """What a finished job has compiled. The job could have put anything in its folder."""
    files: dict[str, File] = {}
    size = 0
    with contextlib.suppress(OSError, RecursionError):
        for path, status in _compiled(folder):
            if (size := size + status.st_size) > MAX_BYTES or len(files) == MAX_FILES:
                break
            mode = 0o600 | status.st_mode & 0o100
            files[str(path.relative_to(folder))] = File(path.read_bytes(), mode, status.st_mtime_ns)
        else:
            return Frozen(files, str(folder), libraries, software)
    return Frozen({}, str(folder), libraries, software)


def load(name: str) -> Frozen | None:
    """None if the file is missing or damaged."""
    try:
        content = (path := _store() / name).read_bytes()
        if content[:4] != _checksum(body := memoryview(content)[4:]):
            return None
        with contextlib.suppress(OSError):
            path.touch()  # the longest unused are deleted first
        return msgspec.msgpack.decode(body, type=Frozen)
    except (OSError, msgspec.DecodeError):
        return None


def save(name: str, frozen: Frozen) -> None:
    body = msgspec.msgpack.encode(frozen)
    with contextlib.suppress(OSError):  # a cache that can't be written costs only time
        write_atomically(_store() / name, _checksum(body) + body)
        size = 0
        for path in sorted(_store().iterdir(), key=lambda path: -path.stat().st_mtime):
            if (size := size + path.stat().st_size) > _STORE_BYTES:
                path.unlink()


def _store() -> Path:
    return cache_folder() / "compiled" / "entries"


def _checksum(body: bytes | memoryview) -> bytes:
    return zlib.crc32(body).to_bytes(4, "little")


def _compiled(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Plain files of the job's own. Following a link would copy in what the sandbox hides."""
    owner = folder.stat().st_uid
    for parent, _, names in os.walk(folder):
        place = Path(parent).relative_to(folder).parts
        # Python and numba keep what they compile beside the source.
        if place[:1] == ("cache",) or (place[:1] == ("source",) and "__pycache__" in place):
            for path in (Path(parent, name) for name in names):
                status = path.lstat()
                plain = stat.S_ISREG(status.st_mode) and str(path).isprintable()
                if plain and status.st_uid == owner:
                    yield path, status
