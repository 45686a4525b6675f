"""The entries of docs/records.md, at small sizes and on inputs that no draw holds.

The gate runs each at full size, and that is where its accuracy and its grid program are checked.
"""

import numpy as np
import pytest

from sutro_check import gridmodel, standin
from sutro_check.base.arrays import assert_same_bits
from sutro_check.reference import images
from sutro_check.testing.forked import on_both
from sutro_check.testing.graphs import Captured
from sutro_check.testing.records import gpu_task, learner
from sutro_check.tiers import CLASSES, Tier

TIERS = {
    "lean-medium": Tier("few", train_rows=500, test_rows=100, side=9),
    "lean-97": Tier("few", train_rows=500, test_rows=500, side=9),
    "lean-98": Tier("few", train_rows=1250, test_rows=2000, side=9),
    "lean-99": Tier("few", train_rows=3750, test_rows=5000, side=28),
}
"""About the least that each entry's blocks divide."""


def blots(tier):
    """A task that has nothing to do with digits: each class is a random blot, with noise."""
    generator = np.random.default_rng(1)
    labels = generator.integers(CLASSES, size=tier.train_rows + tier.test_rows)
    shapes = generator.random((CLASSES, 1, tier.side, tier.side), np.float32) ** 4
    pixels = shapes[labels] * (1 - generator.random((len(labels), *shapes.shape[1:]), "f") / 4)
    n = tier.train_rows
    return (pixels[:n], labels[:n], pixels[n:]), labels[n:]


def awkward(tier):
    """Blots with half of the classes missing, and blank, full and one-pixel images among them."""
    (train, labels, test), _ = blots(tier)
    for pixels in (train, test):
        pixels[0::12], pixels[3::12], pixels[6::12] = 0, 1, 0
        pixels[6::12, 0, 2, 2] = 1
    return train, labels // 2, test


def moves_under_a_flip(features, side, axes):
    """How far any feature moves when images are flipped, once the features are put in order."""
    pixels = np.random.default_rng(1).random((200, 1, side, side), np.float32) ** 32
    before, after = (
        np.sort(images.per_image(features, x)) for x in (pixels, np.flip(pixels, axes))
    )
    return abs(after - before).max()


@pytest.mark.fast
@pytest.mark.parametrize("axes", [2, 3], ids=["upside down", "left to right"])
@pytest.mark.parametrize("name", TIERS)
def test_flipping_an_image_only_reorders_its_features(name, axes):
    features, side = learner(name)["features"], TIERS[name].side
    assert moves_under_a_flip(features, side, axes) < 0.005
    assert moves_under_a_flip(lambda x: features(np.roll(x, 1, (0, 1))), side, axes) > 0.1


@pytest.mark.slow
@pytest.mark.parametrize("name", TIERS)
def test_an_entry_learns_shapes_that_are_not_digits(name):
    inputs, truth = blots(TIERS[name])
    assert np.mean(learner(name)["reference"](*inputs)["labels"] == truth) > 0.99


@pytest.mark.slow
@pytest.mark.parametrize("name", TIERS)
def test_awkward_images_and_missing_classes_leave_every_output_finite(name):
    train, labels, test = awkward(TIERS[name])
    for inputs in ((train, labels, test), (0 * train, labels, test)):
        outputs = learner(name)["reference"](*inputs)
        assert all(np.isfinite(array).all() for array in outputs.values())


@pytest.mark.slow
def test_the_traced_cascade_has_the_references_bits_on_awkward_inputs():
    """lean-97 uses nearly every piece that the four entries share."""
    tier, entry = TIERS["lean-97"], learner("lean-97")
    inputs = awkward(tier)
    found = gridmodel.executor(entry["grid"](tier))(gridmodel.tape(*inputs))
    assert_same_bits(found, entry["reference"](*inputs), ("grid", "reference"))


@pytest.mark.skipif(bool(standin.why_not()), reason="needs the `gpu` extra")
@on_both
@pytest.mark.parametrize("name", TIERS)
def test_a_graph_of_gpu_that_was_captured_on_other_inputs_learns_the_shapes(name):
    inputs, truth = blots(TIERS[name])
    run = Captured(gpu_task(name, TIERS[name]), awkward(TIERS[name]))
    assert np.mean(run(inputs)["labels"] == truth) > 0.99
