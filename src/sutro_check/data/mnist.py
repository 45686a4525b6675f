"""The canonical files of MNIST, and of the two sets in its format that the A100 track adds.

Each is found in `SUTRO_MNIST_DIR` or downloaded once, and is checked whenever it is read.
"""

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
FOREIGN_MIRRORS = {
    "fashion": (
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    ),
    "kmnist": ("https://codh.rois.ac.jp/kmnist/dataset/kmnist/",),
}
TITLES = {"mnist": "MNIST", "fashion": "Fashion-MNIST", "kmnist": "KMNIST"}
DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")


@dataclass(frozen=True)
class IdxFile:
    name: str
    gzip_sha256: str
    sha256: str | None
    """The hash of the unzipped bytes, so that a file zipped again by another tool still counts.

    If it is None, only the publisher's own zipped file counts.
    """
    data_set: str = "mnist"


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
TRAINING_FILES = {
    "mnist": (TRAIN_IMAGES, TRAIN_LABELS),
    "fashion": (
        IdxFile(
            TRAIN_IMAGES.name,
            "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
            "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
            "fashion",
        ),
        IdxFile(
            TRAIN_LABELS.name,
            "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
            "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
            "fashion",
        ),
    ),
    "kmnist": (
        IdxFile(
            TRAIN_IMAGES.name,
            "51467d22d8cc72929e2a028a0428f2086b092bb31cfb79c69cc0a90ce135fde4",
            None,
            "kmnist",
        ),
        IdxFile(
            TRAIN_LABELS.name,
            "e38f9ebcd0f3ebcdec7fc8eabdcdaef93bb0df8ea12bee65224341c8183d8e17",
            None,
            "kmnist",
        ),
    ),
}
"""Each set's 60,000 training images, and their labels."""


def read(file: IdxFile) -> NDArray[np.uint8]:
    """The file's images `(N, 28, 28)` or labels `(N,)`."""
    path = _find(file) or _download(file)
    try:
        stored = path.read_bytes()
        content = gzip.decompress(stored) if path.suffix == ".gz" else stored
    except (OSError, EOFError, zlib.error) as error:
        raise UnavailableError(f"{path} can't be read ({error}). {_remedy(file)}") from None
    hashed, expected = (content, file.sha256) if file.sha256 else (stored, file.gzip_sha256)
    if hashlib.sha256(hashed).hexdigest() != expected:
        raise UnavailableError(
            f"{path} fails its checksum, so it is not {TITLES[file.data_set]}'s. {_remedy(file)}"
        )
    # The checksum vouches for the header: the magic number ends in the rank, and sizes follow.
    rank = content[3]
    shape = np.frombuffer(content, ">u4", count=rank, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape)


def folders() -> list[Path]:
    """Every folder in which `read` may find a file. No learner may read any of them."""
    chosen = _chosen_folder()
    own = [chosen, *(chosen / name for name in TITLES)] if chosen else []  # these may be links
    return [cache_folder(), *filter(os.path.exists, [*own, _upstreams_cache(), DEBIAN_FASHION])]


def _chosen_folder() -> Path | None:
    folder = os.environ.get("SUTRO_MNIST_DIR")
    return Path(folder).expanduser() if folder else None


def _upstreams_cache() -> Path:
    return Path(os.environ.get("MNIST_CACHE_DIR") or "~/.cache/sutro-mnist").expanduser()


def _find(file: IdxFile) -> Path | None:
    """The path of a local copy, or None. With `SUTRO_MNIST_DIR` set, a missing file is an error."""
    chosen, places = _chosen_folder(), list[Path]()
    if chosen:
        places += [chosen / file.data_set]
        places += [chosen, chosen / "MNIST" / "raw"] if file.data_set == "mnist" else []
    places += [DEBIAN_FASHION] if file.data_set == "fashion" else []
    names = (file.name, file.name.replace("-idx", ".idx"))
    paths = [place / f"{name}{end}" for place in places for name in names for end in ("", ".gz")]
    paths.append((chosen or _upstreams_cache()) / f"{file.data_set}-{file.name}.gz")
    found = next(filter(os.path.isfile, paths), None)
    if chosen and not found:
        name = file.name if file.data_set == "mnist" else f"{file.data_set}/{file.name}"
        raise UnavailableError(f"SUTRO_MNIST_DIR ({chosen}) has no {name}.gz. {_remedy(file)}")
    return found


def _download(file: IdxFile) -> Path:
    import pooch  # slow to import, and most runs download nothing

    name, folder = f"{file.name}.gz", cache_folder() / file.data_set
    if not can_write_in(folder):
        raise UnavailableError(f"{folder} can't be written. {_remedy(file)}")
    pooch.get_logger().setLevel("WARNING")
    with FileLock(folder / f".{name}.lock"):
        for mirror in FOREIGN_MIRRORS.get(file.data_set, MIRRORS):
            fetch = pooch.HTTPDownloader(progressbar=DownloadBar(name), timeout=15)
            try:
                return Path(
                    pooch.retrieve(mirror + name, file.gzip_sha256, name, folder, None, fetch)
                )
            except (OSError, ValueError) as error:  # pooch's ValueError is a wrong checksum
                cause = "wrong bytes" if type(error) is ValueError else type(error).__name__
    raise UnavailableError(f"{name} could not be downloaded ({cause}). {_remedy(file)}")


def _remedy(file: IdxFile) -> str:
    if file.data_set == "mnist":
        names = ", ".join(f"{each.name}.gz" for each in FILES)
        return f"Put {names} from {MIRRORS[0]} in a folder, and set SUTRO_MNIST_DIR to it."
    names = " and ".join(f"{each.name}.gz" for each in TRAINING_FILES[file.data_set])
    mirror = FOREIGN_MIRRORS[file.data_set][0]
    return f"Put {names} from {mirror} in the folder {file.data_set} of SUTRO_MNIST_DIR."
