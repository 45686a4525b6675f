"""Several Gaussians a class, found by k-means, in steps that `gridmodel.trace` can follow."""

import numpy as np

from sutro_check.base.arrays import Floats, Ints
from sutro_check.reference import gaussians
from sutro_check.reference.gaussians import Gaussians
from sutro_check.reference.loops import each, repeat
from sutro_check.reference.ordered import matmul, one_hot, predict, sum_rows
from sutro_check.reference.params import Mixture

_START_SLOTS = 2
"""A centre starts from more than one slot, because a slot may be empty."""


def fit(slots: Floats, mixture: Mixture) -> tuple[Gaussians, Floats]:
    """From `gaussians.by_class`'s slots: a Gaussian for each class, and `(10, parts, T)` forms."""

    def fit_class(slots: Floats) -> tuple[Floats, Floats, Floats]:
        points = slots[:, : 1 + mixture.sample_features]
        centres = k_means(points[: mixture.sample_slots], mixture.parts, mixture.rounds)
        own = _nearest(points, centres)[:, np.newaxis] == np.arange(mixture.parts)
        sums = gaussians.moments(gaussians.grouped(own & (slots[:, :1] > 0), slots, mixture.slots))
        whole, parts = gaussians.from_moments(sum_rows(sums)), gaussians.from_moments(sums)
        weight = sums[:, :1, :1] / (sums[:, :1, :1] + mixture.prior_rows)
        covariance = whole.covariance + weight * (parts.covariance - whole.covariance)
        return *whole, gaussians.forms(Gaussians(parts.mean, covariance), mixture.ridge)[0]

    mean, covariance, forms = each(fit_class, slots)
    return Gaussians(mean, covariance), forms


def k_means(slots: Floats, count: int, rounds: int) -> Floats:
    """`(count, D)` centres of `(S, 1 + D)` slots, by Lloyd's algorithm.

    The centres start from the first slots. Each also counts the mean of all as one of its members,
    so that none is ever empty.
    """
    total = sum_rows(slots)
    mean = total[1:] / np.where(total[0] < 1, np.float32(1), total[0])

    def centres_of(sums: Floats) -> Floats:
        centres: Floats = np.divide(sums[:, 1:] + mean, sums[:, :1] + 1)
        return centres

    def improve(centres: Floats) -> Floats:
        return centres_of(matmul(one_hot(_nearest(slots, centres), count).T, slots))

    start = sum_rows(slots[: _START_SLOTS * count].reshape(_START_SLOTS, count, -1))
    return repeat(rounds, improve, centres_of(start))


def _nearest(slots: Floats, centres: Floats) -> Ints:
    return predict(matmul(slots[:, 1:], centres.T) - sum_rows(centres.T * centres.T) * 0.5)
