"""From MNIST's files to a draw."""

import dataclasses
import gzip
import hashlib
import io
import itertools
from fractions import Fraction

import numpy as np
import pytest

from sutro_check.base.arrays import sha256
from sutro_check.data import mnist, tables
from sutro_check.data.draws import draw, pilot_draws, seeds_from
from sutro_check.data.resize import resize
from sutro_check.errors import UnavailableError
from sutro_check.tiers import MEDIUM, ORIGINAL, SMALL

GZIP_AND_UNZIPPED_SHA256 = {
    "train-images-idx3-ubyte": (
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    ),
    "train-labels-idx1-ubyte": (
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    ),
    "t10k-images-idx3-ubyte": (
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    ),
    "t10k-labels-idx1-ubyte": (
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    ),
}
RESIZED_SHA256 = {
    3: "989b3e2443791b89409ea892682ec277b994cd04bd2e9fa871790317cbe4c50d",
    9: "0b079aa83e0475038863b8cd266f8750af39775e7e5414931f1dbdd24ea34a29",
}


@pytest.mark.fast
def test_the_first_published_draw_is_reproduced_with_no_files_and_no_network():
    first = draw(SMALL, 20261201)
    assert first.train_rows[:5].tolist() == [44663, 36146, 2906, 55965, 34142]
    assert first.test_rows[:5].tolist() == [13507, 54459, 4490, 24520, 20183]
    assert [sha256(array) for array in first.inputs] == [
        "ab30e428ad6504c7f37ac3401cf618cab7e9542edecfeb08b1ffddabee81580e",
        "71befd698ac78cf5ae2790970ce16d94e295b8475d53b1db11e669de080ba6ef",
        "c5c7f5cc8411a3d3cc7c2ab14cdf55ec7cbfb8a0b15de14cc2e57a4db00300aa",
    ]
    assert first.inputs.train_images.shape == (1000, 1, 3, 3)
    assert sha256(tables.images(SMALL)) == RESIZED_SHA256[3]
    assert tables.SHIPPED.stat().st_size < 2_000_000


@pytest.mark.fast
def test_the_spawned_sampler_gives_the_draw_that_an_upstream_entry_published():
    """The hashes are from the draw manifest of mnist-medium-rff-ridge-20261006."""
    first = draw(dataclasses.replace(MEDIUM, sampler="spawned"), 20261001)
    assert [sha256(array) for array in (first.train_rows, first.test_rows, first.train_labels)] == [
        "3da2abdb7430dd71e7dda89f3cce352e4f17e66c0fb9d5f3450569fb0ee62a30",
        "512132c431032f8df9565cbf024dbb26f0ba475913acefbd682b49409c4d9781",
        "3269ea5c59cd795d1c1917056ca0d5794999d775179db8be7f32c1adf776bf6a",
    ]


@pytest.mark.fast
@pytest.mark.parametrize("side", [3, 9])
def test_resizing_follows_its_definition_term_by_term(side):
    def shrink(line):
        for cell in range(side):
            total = np.float32(0)
            for k, value in enumerate(line):
                overlap = max(0, min(28 * cell + 28, side * k + side) - max(28 * cell, side * k))
                weight = np.float32(float(Fraction(overlap, 28)))
                total = np.float32(float(total) + float(weight) * float(value))
            yield total

    image = np.random.default_rng(0).integers(0, 256, (28, 28), np.uint8)
    columns = [[*shrink(column)] for column in (image / np.float32(255)).T]
    wanted = np.array([[*shrink(row)] for row in np.transpose(columns)])
    assert resize(image[np.newaxis], side).tobytes() == wanted.tobytes()


@pytest.mark.fast
def test_seeds_from_a_value_are_the_start_of_a_hash():
    seeds = seeds_from("é", 11)
    assert seeds[10] == int.from_bytes(hashlib.sha256(b"\xc3\xa9:10").digest()[:4], "big")
    assert len(set(seeds)) == 11


@pytest.mark.fast
def test_pilot_draws_avoid_the_declared_seeds_and_the_official_test_split():
    assert [d.seed for d in itertools.islice(pilot_draws(SMALL, [1, 3]), 3)] == [2, 4, 5]
    pilot = next(pilot_draws(ORIGINAL, []))
    assert (len(pilot.train_rows), len(pilot.test_rows)) == (60_000, 10_000)
    assert max(pilot.train_rows.max(), pilot.test_rows.max()) < 60_000
    assert not np.intersect1d(pilot.train_rows, pilot.test_rows).size


@pytest.mark.fast
def test_a_damaged_shipped_table_is_refused(tmp_path, monkeypatch):
    np.savez(tmp_path / "small.npz", labels=np.zeros(60_000, np.uint8))
    monkeypatch.setattr(tables, "SHIPPED", tmp_path / "small.npz")
    with pytest.raises(UnavailableError, match="fails its checksum"):
        tables.labels.__wrapped__(SMALL)


@pytest.mark.fast
def test_the_checksums_are_the_published_ones():
    assert {f.name: (f.gzip_sha256, f.sha256) for f in mnist.FILES} == GZIP_AND_UNZIPPED_SHA256


@pytest.mark.slow
def test_the_shipped_table_is_rebuilt_from_the_canonical_files(mnist_folder):
    with np.load(io.BytesIO(tables.build_shipped())) as built, np.load(tables.SHIPPED) as shipped:
        assert {n: sha256(built[n]) for n in built} == {n: sha256(shipped[n]) for n in shipped}


@pytest.mark.slow
def test_the_medium_table_is_cached_and_a_damaged_cache_is_made_again(
    mnist_folder, tmp_path, monkeypatch
):
    monkeypatch.setenv("SUTRO_CACHE_DIR", str(tmp_path))
    read = tables.images.__wrapped__
    assert sha256(read(MEDIUM)) == RESIZED_SHA256[9]
    [cached] = tmp_path.glob("tables/*")
    cached.write_bytes(cached.read_bytes()[:1001])
    assert sha256(read(MEDIUM)) == RESIZED_SHA256[9]
    monkeypatch.setenv("SUTRO_MNIST_DIR", str(tmp_path))  # which has no files
    assert sha256(read(MEDIUM)) == RESIZED_SHA256[9]


@pytest.mark.slow
def test_the_original_tier_is_the_official_split_in_file_order(mnist_folder):
    official = draw(ORIGINAL)
    assert official.inputs.train_labels[:5].tolist() == [5, 0, 4, 1, 9]
    assert official.test_labels[:5].tolist() == [7, 2, 1, 0, 4]
    pixels = mnist.read(mnist.TEST_IMAGES) / np.float32(255)
    assert np.array_equal(official.inputs.test_images, pixels[:, np.newaxis])


LABELS = b"\0\0\x08\x01\0\0\0\x03\x07\x02\x01"
FILE = mnist.IdxFile("tiny-idx1-ubyte", "", hashlib.sha256(LABELS).hexdigest())


@pytest.mark.fast
@pytest.mark.parametrize(
    "name", ["tiny-idx1-ubyte", "tiny.idx1-ubyte", "MNIST/raw/tiny-idx1-ubyte"]
)
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_file_is_found_under_each_usual_name(name, suffix, tmp_path, monkeypatch):
    (tmp_path / "MNIST/raw").mkdir(parents=True)
    (tmp_path / f"{name}{suffix}").write_bytes(gzip.compress(LABELS) if suffix else LABELS)
    monkeypatch.setenv("SUTRO_MNIST_DIR", str(tmp_path))
    assert mnist.read(FILE).tolist() == [7, 2, 1]


@pytest.mark.fast
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(LABELS[:-1] + b"\x09"), "fails its checksum"),
        (gzip.compress(LABELS)[:-9], "can't be read"),
        (b"<html>", "can't be read"),
    ],
    ids=["another label", "cut short", "a web page"],
)
def test_a_wrong_file_is_refused_by_name(content, cause, tmp_path, monkeypatch):
    (tmp_path / "tiny-idx1-ubyte.gz").write_bytes(content)
    monkeypatch.setenv("SUTRO_MNIST_DIR", str(tmp_path))
    with pytest.raises(UnavailableError, match=f"tiny-idx1-ubyte.gz {cause}"):
        mnist.read(FILE)
