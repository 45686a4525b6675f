"""The entries of docs/lean-qda.md: their prices, their symmetry, and inputs that no draw holds.

The gate checks their accuracy, and their bits on real draws.
"""

import runpy
from functools import cache

import numpy as np
import pytest

from sutro_check import gridmodel
from sutro_check.base.arrays import assert_same_bits
from sutro_check.base.layout import shipped_entries
from sutro_check.data.draws import draw
from sutro_check.tiers import SMALL

PRICES = {
    "lean-qda": (426_700_260, 4_012_310),
    "lean-qda-row": (142_444_206, 311_633),
    "lean-qda-chip": (1_175_582_766, 1_042),
}
"""Energy in fJ, and cycles."""
SYMMETRIES = {"left to right": np.fliplr, "upside down": np.flipud, "transposed": np.transpose}


@cache
def learner(entry):
    return runpy.run_path(str(shipped_entries()[entry] / "learner.py"))


@cache
def program(entry):
    """Read back from its file, so that the checker vouches for a schedule."""
    return gridmodel.loads(gridmodel.dumps(learner(entry)["grid"](SMALL)))


@pytest.mark.fast
@pytest.mark.parametrize("symmetry", SYMMETRIES)
@pytest.mark.parametrize("entry", PRICES)
def test_a_symmetry_of_the_square_only_reorders_the_features_and_their_pairs(entry, symmetry):
    code = learner(entry)
    pixels = draw(SMALL, 1).inputs.test_images.reshape(-1, SMALL.pixels).T

    def pairs(order):
        x = [feature.tobytes() for feature in code["features"](pixels[order.ravel()])]
        return {frozenset(x[k] for k in term) for term in code["NETWORK"].terms}

    places = np.arange(SMALL.pixels).reshape(SMALL.side, SMALL.side)
    assert pairs(SYMMETRIES[symmetry](places)) == pairs(places)
    assert pairs(np.roll(places, 1, axis=0)) != pairs(places)


@pytest.mark.fast
@pytest.mark.parametrize("entry", PRICES)
def test_exchanging_the_classes_that_share_a_word_only_exchanges_their_labels(entry):
    """With fixed lanes, the numbers that MNIST happens to give its digits are worth two points."""
    train, labels, test = draw(SMALL, 1).inputs
    before, after = (
        learner(entry)["reference"](train, numbers, test)["labels"]
        for numbers in (labels, (labels + 5) % 10)
    )
    assert (after == (before + 5) % 10).all()


@pytest.mark.slow
@pytest.mark.parametrize("entry", PRICES)
def test_an_entry_has_its_published_price(entry):
    score = gridmodel.score(program(entry))
    assert (score.energy_fj, score.cycles) == PRICES[entry]


@pytest.mark.slow
@pytest.mark.parametrize("entry", ["lean-qda-row", "lean-qda-chip"])
def test_a_parallel_entry_keeps_the_strict_reading_of_dependencies(entry):
    assert gridmodel.score(program(entry)).dependencies == "strict"


@pytest.mark.slow
def test_the_chip_program_is_the_same_on_every_machine():
    assert gridmodel.score(program("lean-qda-chip")).program_sha256.startswith("a81e7fabccbb979e")


@pytest.mark.slow
@pytest.mark.parametrize("entry", PRICES)
def test_blank_images_full_ones_and_missing_classes_give_the_references_finite_bits(entry):
    train, labels, test = draw(SMALL, 1).inputs
    for images in (train, test):
        images[::7], images[3::7] = 0, 1
    inputs = train, labels // 2, test
    wanted = learner(entry)["reference"](*inputs)
    assert all(np.isfinite(array).all() for array in wanted.values())
    found = gridmodel.executor(program(entry))(gridmodel.tape(*inputs))
    assert_same_bits(found, wanted, ("grid", "reference"))


@pytest.mark.slow
def test_benchmark_running_the_chip_program(benchmark):
    run, tape = program("lean-qda-chip").executor(), gridmodel.tape(*draw(SMALL, 1).inputs)
    assert benchmark.pedantic(run, (tape,), rounds=5, warmup_rounds=1)["labels"].size == 1_000
