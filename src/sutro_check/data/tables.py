"""Each tier's images and labels. Run as a module, this writes the small table that ships."""

import contextlib
import functools
import io
import zipfile
from pathlib import Path

import numpy as np

from sutro_check.base.arrays import Array, Floats, Ints, sha256
from sutro_check.base.files import cache_folder, write_atomically
from sutro_check.data import mnist
from sutro_check.data.resize import SOURCE_SIDE, resize
from sutro_check.errors import UnavailableError
from sutro_check.tiers import MEDIUM, SMALL, Tier

SHIPPED = Path(__file__).with_name("small.npz")
TRAINING_ROWS = 60_000

_IMAGES_SHA256 = {
    SMALL.side: "989b3e2443791b89409ea892682ec277b994cd04bd2e9fa871790317cbe4c50d",
    MEDIUM.side: "0b079aa83e0475038863b8cd266f8750af39775e7e5414931f1dbdd24ea34a29",
}
_LABELS_SHA256 = "1feba77c54802fa5339a11837ea4b2866434b83314ec45192930f1df69120c13"


def source_files(tier: Tier) -> tuple[mnist.IdxFile, ...]:
    """The canonical files that a tier is made from."""
    return (mnist.TRAIN_IMAGES, mnist.TRAIN_LABELS) if tier.seeded else mnist.FILES


@functools.cache
def images(tier: Tier) -> Floats:
    """`(rows, side, side)`: the training split, then on the original tier the test split."""
    if not tier.seeded:
        splits = [mnist.read(mnist.TRAIN_IMAGES), mnist.read(mnist.TEST_IMAGES)]
        return resize(np.concatenate(splits), SOURCE_SIDE)
    if tier.side == SMALL.side:
        table = np.ascontiguousarray(_shipped("image_bytes").T).view("<f4")
        return _checked(table.reshape(-1, tier.side, tier.side), _IMAGES_SHA256[tier.side])
    return _resized(tier.side)


@functools.cache
def labels(tier: Tier) -> Ints:
    """One label for each row of `images(tier)`."""
    table = _checked(_shipped("labels"), _LABELS_SHA256)
    if not tier.seeded:
        table = np.concatenate([table, mnist.read(mnist.TEST_LABELS)])
    return table.astype(np.int64)


def build_shipped() -> bytes:
    """The small table, from the canonical files."""
    table = resize(mnist.read(mnist.TRAIN_IMAGES), SMALL.side).astype("<f4")
    # Store byte 0 of every float, then byte 1, and so on. The exponents then compress well.
    planes = np.ascontiguousarray(table.view(np.uint8).reshape(-1, 4).T)
    buffer = io.BytesIO()
    np.savez_compressed(buffer, image_bytes=planes, labels=mnist.read(mnist.TRAIN_LABELS))
    return buffer.getvalue()


def _shipped(name: str) -> Array:
    try:
        with np.load(SHIPPED) as archive:
            return np.asarray(archive[name])
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise UnavailableError(f"{SHIPPED} is damaged ({error}): reinstall sutro-check") from None


def _checked(table: Array, expected: str) -> Array:
    if sha256(table) != expected:
        raise UnavailableError(f"{SHIPPED} fails its checksum: reinstall sutro-check")
    return table


def _resized(side: int) -> Floats:
    path = cache_folder() / "tables" / f"{side}x{side}.f32"
    with contextlib.suppress(OSError):
        cached = np.fromfile(path, "<f4")
        if sha256(cached) == _IMAGES_SHA256[side]:
            return cached.reshape(-1, side, side)
    table = resize(mnist.read(mnist.TRAIN_IMAGES), side)
    with contextlib.suppress(OSError):  # a cache that can't be written costs only time
        write_atomically(path, table.astype("<f4").tobytes())
    return table


if __name__ == "__main__":
    write_atomically(SHIPPED, build_shipped())
