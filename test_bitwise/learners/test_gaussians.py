"""Gaussians, mixtures, subspaces and cascades, against their formulas in float64."""

import numpy as np
import pytest

from sutro_check.errors import InputError
from sutro_check.reference import cascades, gaussians, mixtures, subspaces
from sutro_check.reference.params import Mixture, Slots
from sutro_check.tiers import CLASSES

pytestmark = pytest.mark.fast

RIDGE = 0.01
MIXTURE = Mixture(
    parts=2,
    slots=Slots(4, 4),
    sample_slots=40,
    sample_features=2,
    rounds=4,
    prior_rows=0.01,
    ridge=RIDGE,
)


def normal(*shape, seed=1):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def fitted(rows, labels):
    """A Gaussian for each class, with a slot for every row."""
    return gaussians.from_moments(gaussians.moments(gaussians.by_class(rows, labels, Slots(1, 1))))


def test_a_class_keeps_its_first_rows_of_each_block_and_marks_them():
    rows, labels = np.float32([[1], [2], [3], [4], [5], [6]]), np.array([7, 7, 7, 0, 7, 0])
    slots = gaussians.by_class(rows, labels, Slots(block=3, keep=2))
    assert slots[7].tolist() == [[1, 1], [1, 2], [1, 5], [0, 0]]
    assert slots[0].tolist() == [[0, 0], [0, 0], [1, 4], [1, 6]]
    assert not slots[1:7].any()


def test_a_cost_is_the_mahalanobis_distance_plus_the_log_determinant():
    rows, labels = normal(200, 5) @ normal(5, 5, seed=2) + 1, np.arange(200) % CLASSES
    queries = normal(7, 5, seed=3)
    forms, log_determinants = gaussians.forms(fitted(rows, labels), RIDGE)
    for label, found in enumerate(gaussians.costs(forms, queries).T):
        own = rows[labels == label]
        covariance, d = np.cov(own.T, ddof=0) + RIDGE * np.eye(5), queries - own.mean(0)
        log_determinant = np.linalg.slogdet(covariance)[1]
        distances = (d @ np.linalg.inv(covariance) * d).sum(1)
        np.testing.assert_allclose(log_determinants[label], log_determinant, atol=1e-3)
        np.testing.assert_allclose(found, distances + log_determinant, rtol=1e-3, atol=1e-3)


def test_an_empty_class_has_finite_costs_and_loses_to_the_class_of_the_query():
    rows = normal(50, 3) + 5
    forms, _ = gaussians.forms(fitted(rows, np.full(50, 4)), RIDGE)
    costs = gaussians.costs(forms, rows)
    assert np.isfinite(costs).all()
    assert np.all(costs.argmin(1) == 4)


def test_gaussians_project_as_their_rows_do():
    rows, labels, basis = normal(100, 4), np.arange(100) % CLASSES, normal(4, 2, seed=2)
    whole = fitted(rows, labels)
    for found, changed in ((whole.projected(basis), rows @ basis), (whole.leading(3), rows[:, :3])):
        for field, wanted in zip(found, fitted(changed, labels), strict=True):
            np.testing.assert_allclose(field, wanted, atol=1e-5)


def test_a_mixture_separates_classes_that_one_gaussian_each_confuses():
    """Each class is two clusters on a line, and the clusters of other classes lie between them."""
    labels = np.arange(400) % CLASSES
    far = np.arange(400) // CLASSES % 2
    rows = 0.05 * normal(400, 2) + np.float32(labels + CLASSES * far)[:, np.newaxis]
    classes, forms = mixtures.fit(gaussians.by_class(rows, labels, Slots(CLASSES, 1)), MIXTURE)
    mixed = np.stack([gaussians.costs(own, rows).min(1) for own in forms])
    single = gaussians.costs(gaussians.forms(classes, RIDGE)[0], rows)
    assert np.all(mixed.argmin(0) == labels)
    assert np.mean(single.argmin(1) == labels) < 0.5


def test_principal_components_are_those_of_the_sample_strongest_first():
    rotation = np.linalg.qr(normal(6, 6, seed=2))[0]
    train, test = (normal(n, 6) * np.float32([27, 9, 3, 1, 1, 1]) @ rotation for n in (90, 5))
    basis = np.linalg.eigh(np.cov(train[:60].T))[1][:, :-4:-1]
    found = subspaces.principal_components(np.asarray, train, test, size=3, sample_rows=60)
    for components, rows in zip(found, (train, test), strict=True):
        np.testing.assert_allclose(abs(components), abs(rows @ basis), atol=0.05)


def test_a_sample_of_every_training_row_is_refused():
    with pytest.raises(InputError, match="under the 60 training rows, not 60"):
        subspaces.principal_components(np.asarray, normal(60, 6), normal(5, 6), 3, sample_rows=60)


def test_a_scatter_of_nothing_gives_a_finite_basis():
    assert np.isfinite(subspaces.leading_basis(np.zeros((4, 4), np.float32), 2)).all()


def test_on_greatest_applies_the_function_to_the_greatest_keys_of_each_block():
    keys = np.float32(np.random.default_rng(1).permutation(60) + 1) / 64
    rows, others = normal(60, 2), normal(60, seed=2)
    found = cascades.on_greatest(lambda some: some[:, 1], keys, rows, Slots(20, 3), others)
    ranks = (-keys).reshape(3, 20).argsort(1).argsort(1).ravel()
    assert np.all(found == np.where(ranks < 3, rows[:, 1], others))


def test_on_greatest_takes_the_first_of_equal_keys_and_never_a_key_of_zero():
    keys, rows = np.float32([0.5, 0.5, 0.5, 0, 0, 0.1]), np.ones((6, 1), np.float32)
    found = cascades.on_greatest(np.ravel, keys, rows, Slots(3, 2), np.zeros_like(keys))
    assert found.tolist() == [1, 1, 0, 0, 0, 1]


def test_closeness_is_one_for_the_class_of_least_cost_and_positive_for_the_others():
    classes, queries = fitted(0.2 * normal(100, 2), np.arange(100) % CLASSES), normal(30, 3, seed=2)
    costs = gaussians.costs(gaussians.forms(classes, RIDGE)[0], queries[:, :2])
    closeness = cascades.closeness(classes, RIDGE, queries)
    assert np.all((-closeness).argsort(1) == costs.argsort(1))
    assert np.all(closeness.max(1) == 1)
    assert closeness.min() > 0


@pytest.mark.parametrize(
    ("doubted", "rescored", "wanted"),
    [(3, 3, [1, 1, 1]), (2, 2, [1, 0, 1]), (1, 1, [0, 0, 1]), (3, 1, [0, 0, 1])],
)
def test_a_second_opinion_changes_only_the_closest_contests(doubted, rescored, wanted):
    """The screen prefers class 0 throughout, and the mixtures' constant costs prefer class 1."""
    closeness = np.float32([[1, 0.6], [1, 0.3], [1, 0.9]])
    forms = np.float32([[[5, 0, 0], [4, 0, 0]], [[9, 0, 0], [3, 0, 0]]])
    slots = Slots(3, doubted), Slots(doubted, rescored)
    assert cascades.second_opinion(closeness, normal(3, 1), forms, *slots).tolist() == wanted


def test_the_screens_answer_stands_where_its_class_was_not_rescored():
    """Class 0's one slot goes to the first query, so class 2 has no contest over the second."""
    closeness = np.float32([[1, 0.9, 0.1], [1, 0.1, 0.8]])
    forms = np.float32([[[5, 0, 0]], [[3, 0, 0]], [[1, 0, 0]]])
    labels = cascades.second_opinion(closeness, normal(2, 1), forms, Slots(2, 2), Slots(2, 1))
    assert labels.tolist() == [1, 0]
