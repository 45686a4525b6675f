"""Gaussian networks and packed words, against float64 linear algebra and plain Python."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sutro_check.errors import InputError
from sutro_check.reference import packing
from sutro_check.reference.choosing import in_windows, last_labelled, least
from sutro_check.reference.networks import Network, log_determinant

pytestmark = pytest.mark.fast

FULL = Network(((), (0,), (0, 1), (0, 1, 2)))
SPARSE = Network(((), (0,), (0, 1), (0, 2)))
RIDGE = 20
MIXING = np.float32([[4, 0, 0, 0], [2, 3, 0, 0], [-1, 2, 3, 0], [1, -3, 1, 2]])
X = np.rint(MIXING @ np.random.default_rng(1).standard_normal((4, 200), np.float32) + 3)
COVARIANCE = np.cov(X, bias=True) + RIDGE / 200 * np.eye(4)
floats = partial(np.array, dtype=np.float32)


def sums(network):
    return [product.sum() for product in network.products(np.ones_like(X[0]), X)]


def distances(features):
    """Squared Mahalanobis distances, by those features alone."""
    centred = (X - X.mean(axis=1, keepdims=True))[features]
    return (centred * np.linalg.solve(COVARIANCE[np.ix_(features, features)], centred)).sum(axis=0)


@pytest.mark.parametrize(
    ("network", "wanted"),
    [
        (FULL, distances([0, 1, 2, 3])),
        (SPARSE, distances([0, 1, 2]) + distances([0, 2, 3]) - distances([0, 2])),
    ],
    ids=["full", "two cliques"],
)
def test_the_regressions_and_the_polynomial_both_give_the_gaussians_cost(network, wanted):
    fits = network.fit(sums(network), RIDGE)
    misfits = [fit.misfit(X[k], X[list(network.parents[k])]) for k, fit in enumerate(fits)]
    assert sum(misfits) == pytest.approx(wanted, abs=0.001)
    logarithm = log_determinant([fit.variance for fit in fits])
    costs = network.cost(network.weights(sums(network), RIDGE, grain=2**-16), X)
    assert costs - logarithm == pytest.approx(wanted, abs=0.01)


def test_rounded_weights_are_multiples_of_the_grain_and_err_least_near_the_mean():
    coarse, fine = (FULL.weights(sums(FULL), RIDGE, grain) for grain in (2**-5, 2**-16))
    assert not (floats(coarse) % 2**-5).any()
    errors = abs(FULL.cost(coarse, X) - FULL.cost(fine, X))[np.argsort(distances([0, 1, 2, 3]))]
    assert errors[:20].mean() < errors[-20:].mean() / 3


def test_the_steepness_is_the_trace_of_the_inverse_covariance():
    steepness = FULL.steepness(FULL.weights(sums(FULL), RIDGE, grain=2**-16))
    assert steepness == pytest.approx(np.trace(np.linalg.inv(COVARIANCE)), abs=0.001)


def test_a_class_with_no_rows_has_finite_weights():
    assert np.isfinite(FULL.weights(np.zeros(len(FULL.terms), np.float32), RIDGE, 2**-7)).all()


def test_the_logarithm_is_within_a_tenth_from_1_to_64():
    variances = np.geomspace(1, 64, 100, dtype=np.float32)
    assert np.ptp(log_determinant([variances]) - np.log(variances)) < 2 * 0.1


@pytest.mark.parametrize(
    ("parents", "message"),
    [
        (((1,), ()), "feature 0 needs earlier parents"),
        (((), (0,), (1, 0)), "feature 2 needs earlier parents, in rising order"),
        (((), (), (0, 1)), "feature 2 has parents 0 and 1, so 1 needs 0 too"),
    ],
)
def test_a_network_that_its_terms_cannot_fit_is_refused(parents, message):
    with pytest.raises(InputError, match=message):
        Network(parents)


@given(st.lists(st.integers(-31, 31), min_size=1, max_size=9))
def test_packed_digits_come_back(digits):
    assert packing.unpack(packing.pack(floats(digits)), len(digits)) == digits


def test_any_four_labels_come_back_from_a_bundle():
    labels = np.indices((10,) * 4, np.uint32).reshape(4, -1)
    found = packing.unbundle(packing.bundle(labels.view(np.float32)), 4)
    assert (np.stack(found).view(np.uint32) == labels).all()


def test_whole_rounds_ties_to_even_and_then_subtracts():
    assert packing.whole(floats([-1.5, 0.5, 2.4, 2.6]), less=3).tolist() == [-5, -3, -1, 0]


@given(st.lists(st.integers(-3, 3), min_size=1, max_size=12))
def test_the_least_is_the_first_of_its_value(values):
    assert least(floats(values), range(len(values))) == (min(values), np.argmin(values))


@given(st.lists(st.integers(-127, 127), min_size=10, max_size=10, unique=True), st.booleans())
def test_two_lanes_keep_the_order_of_values_within_their_span(values, swap):
    lanes, classes = packing.Lanes(grain=2**-7, span=256), list(enumerate(floats(values)))
    pairs = [lanes.pair(classes[n], classes[n + 5], swap) for n in range(5)]
    assert (pairs[0][0], lanes.least(pairs)) == (5 * swap, np.argmin(values))


def test_a_slot_holds_its_labels_last_row_in_each_window():
    window = in_windows([np.array([7, 2, 7, 2, 2, 0]), floats([1, 2, 3, 4, 5, 6])], 3)
    (slots,) = last_labelled(np.array([[7], [2], [5]]), window)
    assert slots.tolist() == [[3, 0], [2, 5], [0, 0]]
