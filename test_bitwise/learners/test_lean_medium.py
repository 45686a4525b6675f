"""lean-medium: the reference does what it says, and the grid program has its bits."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

from sutro_check import gridmodel
from sutro_check.base.arrays import assert_same_bits
from sutro_check.data.draws import draw
from sutro_check.errors import InputError
from sutro_check.gridmodel.learners.lean_medium import classifier
from sutro_check.reference.lean_medium import params, plain
from sutro_check.testing import strategies
from sutro_check.testing.kernels import sparse_inputs
from sutro_check.tiers import CLASSES, MEDIUM, SMALL, Tier

TINY = Tier("tiny", train_rows=30, test_rows=5, side=9)


def assert_grid_agrees(run, inputs):
    wanted = plain.learn(*inputs)
    del wanted["scores"]  # keeping them would cost energy
    assert_same_bits(run(gridmodel.tape(*inputs)), wanted, ("grid", "reference"))


@pytest.fixture(scope="module")
def tiny_grid():
    return gridmodel.executor(classifier.program(TINY))


@pytest.mark.fast
def test_pose_is_the_centre_and_the_least_squares_line_of_the_ink():
    ink = np.random.default_rng(1).random((7, 7, 1), np.float32) ** 8
    y, x = np.mgrid[-3:4, -3:4].reshape(2, -1)
    (xx, xy), (_, yy) = np.cov(x, y, aweights=ink.ravel(), ddof=0)
    centre = np.average([x, y], axis=1, weights=ink.ravel())
    pitch = params.PITCH_BASE + params.PITCH_GAIN * (xx - xy**2 / yy)
    np.testing.assert_allclose(np.ravel(plain.pose(ink)), [*centre, xy / yy, pitch], rtol=2e-3)


@pytest.mark.fast
def test_samples_are_linear_between_pixels_and_beyond_the_ends():
    row = np.array([1, 0, 4, 2, 2, 8, 5], np.float32)
    x = np.arange(-4, 4.25, 0.25, dtype=np.float32)
    wanted = np.interp(x, range(-4, 5), [2, *row, 2])
    assert plain.interpolate(row[:, np.newaxis], x).tolist() == wanted.tolist()


@pytest.mark.fast
def test_a_digit_moved_sideways_keeps_its_features():
    image = np.zeros((1, 1, 9, 9), np.float32)
    image[..., 1:8, 3:5] = np.random.default_rng(2).random((7, 2))
    moved = np.roll(image, 1, axis=-1)
    np.testing.assert_allclose(plain.features(moved), plain.features(image), atol=1e-3)


@pytest.mark.fast
def test_a_slot_holds_the_last_row_of_its_class_in_the_block():
    z = np.tile(np.arange(1, 11, dtype=np.float32), (params.SIZE, 1))
    slots = plain.route(z, np.array([[3, 3, 0, 9, 3, 5, 5, 1, 0, 2]]))
    assert slots[0, :, 0].tolist() == [9, 8, 10, 5, 0, 7, 0, 0, 0, 4]


@pytest.mark.fast
def test_scores_are_twice_the_gaussian_log_likelihood_ratios_to_class_0():
    generator = np.random.default_rng(3)
    slots = generator.random((60, CLASSES, params.SIZE), np.float32)
    queries = generator.random((params.SIZE, 20), np.float32)
    slots[..., 0] = queries[0] = 1

    def cost(x):
        count = len(x) + params.PRIOR
        mean = x.sum(0) / count
        covariance = (x.T @ x + params.PRIOR * np.eye(len(mean))) / count - np.outer(mean, mean)
        d = queries[1:].T - mean
        return (d @ np.linalg.inv(covariance) * d).sum(1) + np.linalg.slogdet(covariance)[1]

    costs = np.stack([cost(slots[:, label, 1:].astype(float)) for label in range(CLASSES)], 1)
    found = plain.score(plain.fit(slots), queries)
    np.testing.assert_allclose(found, costs[:, :1] - costs, atol=1e-3)


@pytest.mark.fast
def test_blank_images_and_an_empty_class_leave_every_score_finite():
    inputs = sparse_inputs(replace(TINY, train_rows=560, test_rows=144), 4)
    assert np.isfinite(plain.learn(*inputs)["scores"]).all()


@pytest.mark.fast
@pytest.mark.parametrize(
    ("tier", "cause"), [(SMALL, "9×9 images, not 3×3"), (replace(TINY, train_rows=25), "not 25")]
)
def test_a_task_of_another_shape_is_refused_with_the_cause(tier, cause):
    images = np.zeros((tier.train_rows, 1, tier.side, tier.side), np.float32)
    with pytest.raises(InputError, match=cause):
        plain.learn(images, np.zeros(len(images), np.int64), images)
    with pytest.raises(InputError, match=cause):
        classifier.program(tier)


@pytest.mark.fast
@settings(max_examples=10)
@given(inputs=strategies.inputs(TINY))
def test_grid_program_has_the_reference_bits_on_tiny_tasks(tiny_grid, inputs):
    assert_grid_agrees(tiny_grid, inputs)


@pytest.mark.fast
def test_grid_program_has_the_reference_bits_on_sparse_images(tiny_grid):
    assert_grid_agrees(tiny_grid, sparse_inputs(TINY, 5))


@pytest.mark.slow
def test_grid_program_has_the_reference_bits_on_a_full_draw(mnist_folder):
    assert_grid_agrees(gridmodel.executor(classifier.program(MEDIUM)), draw(MEDIUM, 1).inputs)


@pytest.mark.slow
def test_fresh_seed_sets_meet_95_by_three_standard_deviations(mnist_folder):
    draws = [draw(MEDIUM, seed) for seed in range(10_000, 10_055)]
    correct = [one.correct(plain.learn(*one.inputs)["labels"]) for one in draws]
    assert np.mean(correct) - 3 * np.std(correct, ddof=1) / np.sqrt(MEDIUM.draws) >= 9_500
