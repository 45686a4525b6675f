"""The model: within a class, each feature is Gaussian about a line in its parent, if it has one."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sutro_check.base.arrays import Floats, Ints
from sutro_check.reference.lean_qda.params import (
    BEND_GAIN,
    BEND_KNEE,
    FEATURES,
    LOG_KNOTS,
    LOG_STEP,
    SCALE,
    SIDE_PIXELS,
    TERMS,
    VARIANCE_FLOOR,
    Term,
)
from sutro_check.tiers import CLASSES


class Fit(NamedTuple):
    """One feature's distribution in each class. Every array is `(10,)`."""

    mean: Floats
    variance: Floats
    """What the parent leaves unexplained."""
    slope: Floats | None = None
    parent_mean: Floats | None = None


def features(images: Floats) -> Floats:
    """`(8, N)` whole numbers."""
    pixels = [
        x - BEND_GAIN / (x + BEND_KNEE) if pixel in SIDE_PIXELS else x
        for pixel, x in enumerate(images.reshape(len(images), -1).T)
    ]
    digits = []
    for feature in FEATURES:
        first, *others = feature.pixels("+")
        total = pixels[first]
        for pixel in others:
            total = total + pixels[pixel]
        for pixel in feature.pixels("-"):
            total = total - pixels[pixel]
        digits.append(np.rint(total * SCALE) - feature.centre)
    return np.array(digits)


def class_sums(digits: Floats, labels: Ints) -> dict[Term, Floats]:
    """Each term's `(10,)` sums over the rows of each class. They are exact, in any order."""
    return {
        term: np.bincount(labels, digits[list(term)].prod(axis=0), CLASSES).astype(np.float32)
        for term in TERMS
    }


def fit_feature(k: int, sums: Mapping[Term, Floats]) -> Fit:
    """Regress feature k on its parent."""
    count: Floats = np.maximum(sums[()], 1)  # a class with no rows must not spread NaNs

    def moments(i: int) -> tuple[Floats, Floats]:
        mean = sums[i,] / count
        return mean, sums[i, i] / count - mean * mean + VARIANCE_FLOOR

    mean, variance = moments(k)
    if (parent := FEATURES[k].parent) is None:
        return Fit(mean, variance)
    parent_mean, parent_variance = moments(parent)
    covariance: Floats = sums[k, parent] / count - mean * parent_mean
    slope: Floats = covariance / parent_variance
    return Fit(mean, variance - slope * covariance, slope, parent_mean)


def add_log(total: Floats, variance: Floats) -> Floats:
    """`total + ln(variance)` plus a constant, to within 0.1 for variances from 2 to 128.

    Each knot adds a smooth step of ln 16 as the variance passes it.
    """
    for knot in LOG_KNOTS:
        total = total - np.float32(LOG_STEP * knot) / (variance + knot)
    return total
