"""The lean QDA: the reference is the model that it claims to be, and the programs have its bits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sutro_check import gridmodel
from sutro_check.base.arrays import assert_same_bits
from sutro_check.data import tables
from sutro_check.data.draws import Inputs, draw
from sutro_check.gridmodel.learners.lean_qda import row, serial
from sutro_check.reference.lean_qda import params, plain, tree
from sutro_check.reference.lean_qda.params import FEATURES, GRAIN, LANE_SPAN, PAIRS, LeanQda
from sutro_check.testing.lean_qda import ENERGY_ENTRIES, implementation, program
from sutro_check.tiers import CLASSES, SMALL, Tier

TINY = Tier("tiny", train_rows=14, test_rows=6, side=3)
TINY_LEAN = LeanQda(rows=12, window=3)


@pytest.fixture(scope="module")
def digits():
    return tree.features(tables.images(SMALL))


@pytest.fixture(scope="module")
def awkward_images(digits):
    """Each feature's extremes, which nearly carry, and faded images that pack into a zero word."""
    images = tables.images(SMALL)
    faded = np.concatenate([images * np.float32(gain) for gain in (0.4, 0.6, 0.8)])
    zeros = [faded[~half.any(axis=0)][:4] for half in np.split(tree.features(faded), 2)]
    assert all(map(len, zeros))
    return np.concatenate([*zeros, images[digits.argmin(1)], images[digits.argmax(1)]])


@pytest.fixture(scope="module")
def tiny_grid():
    return gridmodel.executor(serial.program(TINY, TINY_LEAN))


@pytest.fixture(scope="module")
def trained(digits):
    """Weights from the first 500 images, and the next 500 as queries."""
    sums = tree.class_sums(digits[:, :500], tables.labels(SMALL)[:500])
    return plain.cost_weights(sums), digits[:, 500:1000]


def exact_costs(weights, x):
    return sum(np.outer(x[list(term)].prod(0, float), weight) for term, weight in weights.items())


def assert_grid_agrees(run, inputs, wanted):
    assert_same_bits(run(gridmodel.tape(*inputs)), wanted, ("grid", "reference"))


@pytest.mark.fast
def test_every_mnist_image_has_features_that_pack_without_loss(digits):
    assert digits.shape == (8, 60_000)
    assert np.array_equal(digits, np.rint(digits))
    assert np.abs(digits).max() < params.RADIX / 2


@pytest.mark.fast
def test_the_stepped_logarithm_is_as_close_as_it_says():
    variances = np.geomspace(2, 128, 200, dtype=np.float32)
    errors = tree.add_log(np.zeros_like(variances), variances) - np.log(variances)
    assert np.ptp(errors) / 2 < 0.1


@pytest.mark.fast
def test_a_window_keeps_the_last_row_of_each_class():
    assert plain.kept_rows(np.array([3, 3, 0, 3, 3, 5, 5, 1]), window=4) == [2, 3, 4, 6, 7]


@pytest.mark.fast
def test_weights_give_the_cost_of_a_gaussian_tree(digits, trained, monkeypatch):
    """Against the textbook: a tree's density is its edges' densities over its shared nodes'."""
    monkeypatch.setattr(plain, "_rounded", lambda values: values)
    x, labels, queries = digits[:, :500], tables.labels(SMALL)[:500], trained[1]

    def cost(label, nodes):
        rows = x[nodes][:, labels == label].astype(float)
        covariance = np.cov(rows, ddof=0) + params.VARIANCE_FLOOR * np.eye(len(nodes))
        d = queries[nodes] - rows.mean(1, keepdims=True)
        return (d * np.linalg.solve(covariance, d)).sum(0) + np.linalg.slogdet(covariance)[1]

    def tree_cost(label):
        return sum(
            cost(label, [k])
            if f.parent is None
            else cost(label, [k, f.parent]) - cost(label, [f.parent])
            for k, f in enumerate(FEATURES)
        )

    found = exact_costs(plain.cost_weights(tree.class_sums(x, labels)), queries)
    errors = found - np.stack([tree_cost(label) for label in range(CLASSES)], axis=1)
    assert np.ptp(errors, axis=0).max() < 1e-3  # all that is left is the logarithm's error
    assert np.ptp(errors) < 0.3


@pytest.mark.fast
def test_lanes_give_both_classes_their_costs(trained):
    exact, found = exact_costs(*trained), plain.lane_costs(*trained)
    fits = np.abs(exact[:, PAIRS:]) < LANE_SPAN / 2 - 2
    assert fits.mean() > 0.99
    assert np.array_equal(found[:, :PAIRS][fits], exact[:, :PAIRS][fits])
    assert np.abs(found[:, :PAIRS] - exact[:, :PAIRS]).max() <= 2 * GRAIN
    assert np.abs(found[:, PAIRS:] - exact[:, PAIRS:])[fits].mean() < 0.25


@pytest.mark.fast
def test_empty_and_single_row_classes_have_finite_weights(digits):
    sums = tree.class_sums(digits[:, :3], np.array([2, 7, 7]))
    assert np.isfinite(list(plain.cost_weights(sums).values())).all()


@pytest.mark.fast
@given(data=st.data())
def test_serialized_program_has_the_reference_bits_on_awkward_rows(tiny_grid, awkward_images, data):
    def choices(count, limit):
        one = st.integers(0, limit - 1)
        return np.array(data.draw(st.lists(one, min_size=count, max_size=count)))

    train, test = (choices(n, len(awkward_images)) for n in (TINY.train_rows, TINY.test_rows))
    inputs = Inputs(awkward_images[train], choices(TINY.train_rows, CLASSES), awkward_images[test])
    assert_grid_agrees(tiny_grid, inputs, plain.learn(*inputs, TINY_LEAN))


@pytest.mark.fast
def test_the_row_layout_orders_every_training_row_once():
    assert sorted(row.training_order()) == list(range(SMALL.train_rows))


@pytest.mark.slow
@pytest.mark.parametrize("entry", ENERGY_ENTRIES)
def test_shipped_programs_have_the_reference_bits_on_full_draws(entry):
    run = gridmodel.executor(program(entry))
    for seed in range(1, 23):
        inputs = draw(SMALL, seed).inputs
        assert_grid_agrees(run, inputs, implementation(entry, "reference")(*inputs))


@pytest.mark.slow
@pytest.mark.parametrize("lean", [LeanQda(1, 1), LeanQda(63, 9), LeanQda(1000, 1000)], ids=str)
def test_both_layouts_have_the_reference_bits_with_other_parameters(lean):
    images, labels, queries = inputs = draw(SMALL, 23).inputs
    for layout, order in ((serial, slice(None)), (row, row.training_order())):
        wanted = plain.learn(images[order], labels[order], queries, lean)
        assert_grid_agrees(gridmodel.executor(layout.program(SMALL, lean)), inputs, wanted)
