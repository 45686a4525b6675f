"""The four canonical MNIST files: found in `SUTRO_MNIST_DIR` or downloaded once, and checked."""

import gzip
import hashlib
import os
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from sutro_check.base.files import cache_folder, can_write_in
from sutro_check.data.progress import DownloadBar
from sutro_check.errors import UnavailableError

MIRRORS = (
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
)


@dataclass(frozen=True)
class IdxFile:
    name: str
    gzip_sha256: str
    sha256: str
    """Of the unzipped bytes, so that a file zipped again by another tool still counts."""


TRAIN_IMAGES = IdxFile(
    "train-images-idx3-ubyte",
    "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
)
TRAIN_LABELS = IdxFile(
    "train-labels-idx1-ubyte",
    "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
)
TEST_IMAGES = IdxFile(
    "t10k-images-idx3-ubyte",
    "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
)
TEST_LABELS = IdxFile(
    "t10k-labels-idx1-ubyte",
    "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
)
FILES = (TRAIN_IMAGES, TRAIN_LABELS, TEST_IMAGES, TEST_LABELS)


def read(file: IdxFile) -> NDArray[np.uint8]:
    """The file's images `(N, 28, 28)` or labels `(N,)`."""
    folder = os.environ.get("SUTRO_MNIST_DIR")
    path = _find(file, Path(folder).expanduser()) if folder else _download(file)
    try:
        content = path.read_bytes()
        if path.suffix == ".gz":
            content = gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise UnavailableError(f"{path} can't be read ({error}). {_remedy()}") from None
    if hashlib.sha256(content).hexdigest() != file.sha256:
        raise UnavailableError(f"{path} fails its checksum, so it is not MNIST's. {_remedy()}")
    # The checksum vouches for the header: the magic number ends in the rank, and sizes follow.
    rank = content[3]
    shape = np.frombuffer(content, ">u4", count=rank, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape)


def _find(file: IdxFile, folder: Path) -> Path:
    for place in (folder, folder / "MNIST" / "raw"):
        for name in (file.name, file.name.replace("-idx", ".idx")):
            for path in (place / name, place / f"{name}.gz"):
                if path.is_file():
                    return path
    raise UnavailableError(f"SUTRO_MNIST_DIR ({folder}) has no {file.name}.gz. {_remedy()}")


def _download(file: IdxFile) -> Path:
    import pooch  # slow to import, and most runs download nothing

    name, folder = f"{file.name}.gz", cache_folder() / "mnist"
    if not can_write_in(folder):
        raise UnavailableError(f"{folder} can't be written. {_remedy()}")
    pooch.get_logger().setLevel("WARNING")
    with FileLock(folder / f".{name}.lock"):
        for mirror in MIRRORS:
            fetch = pooch.HTTPDownloader(progressbar=DownloadBar(name), timeout=15)
            try:
                return Path(
                    pooch.retrieve(mirror + name, file.gzip_sha256, name, folder, None, fetch)
                )
            except (OSError, ValueError) as error:  # pooch's ValueError is a wrong checksum
                cause = "wrong bytes" if type(error) is ValueError else type(error).__name__
    raise UnavailableError(f"{name} could not be downloaded ({cause}). {_remedy()}")


def _remedy() -> str:
    names = ", ".join(f"{file.name}.gz" for file in FILES)
    return f"Put {names} from {MIRRORS[0]} in a folder, and set SUTRO_MNIST_DIR to it."
