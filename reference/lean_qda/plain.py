"""The definition of the lean QDA: the tree, trained through windows and scored in two lanes.

A class's *cost* for an image is -2 ln(likelihood) plus a constant. The least cost wins.
"""

from collections.abc import Mapping

import numpy as np

from sutro_check.base.arrays import Floats, Ints, Outputs
from sutro_check.reference.lean_qda import tree
from sutro_check.reference.lean_qda.params import (
    COST_SHIFT,
    FEATURES,
    GRAIN,
    LANE_SPAN,
    PAIRS,
    PRODUCTS,
    TERMS,
    LeanQda,
    Term,
)
from sutro_check.reference.ordered import predict
from sutro_check.tiers import CLASSES


def learn(train_images: Floats, train_labels: Ints, test_images: Floats, lean: LeanQda) -> Outputs:
    """Train and predict. Returns "labels", and "sums" and "weights" as `(10, terms)`.

    The programs give these bits if the training rows' features are digits, as MNIST's all are.
    """
    lean.require_task(len(train_images), train_images[0].size)
    kept = kept_rows(train_labels[: lean.rows], lean.window)
    sums = tree.class_sums(tree.features(train_images[kept]), train_labels[kept])
    weights = cost_weights(sums)
    return {
        "labels": predict(-lane_costs(weights, tree.features(test_images))),
        "sums": np.stack([sums[term] for term in TERMS], axis=1),
        "weights": np.stack([weights[term] for term in TERMS], axis=1),
    }


def kept_rows(labels: Ints, window: int) -> list[int]:
    """The last row of each class in each window."""
    slots = {(row // window, label): row for row, label in enumerate(labels.tolist())}
    return sorted(slots.values())


def cost_weights(sums: Mapping[Term, Floats]) -> dict[Term, Floats]:
    """Each class's cost as a polynomial in the features: `(10,)` weights for each term."""
    weights = {term: np.zeros(CLASSES, np.float32) for term in TERMS}
    weights[()] -= COST_SHIFT
    fits = [tree.fit_feature(k, sums) for k in range(len(FEATURES))]

    # About the mean, feature k costs ln(variance) + (d[k] - slope × d[parent])² / variance.
    for k, fit in enumerate(fits):
        weights[()] = tree.add_log(weights[()], fit.variance)
        weights[k, k] += 1 / fit.variance
        if (parent := FEATURES[k].parent) is not None and fit.slope is not None:
            pull = fit.slope / fit.variance
            weights[parent, parent] += pull * fit.slope
            weights[k, parent] = pull * -2

    # Rounding comes before the move from the mean to the origin, so that its error grows with
    # an image's distance from the class, and not with its distance from the origin.
    for i, j in PRODUCTS:
        weight = weights[i, j] = _rounded(weights[i, j])
        weights[i,] -= weight * fits[j].mean
        weights[j,] -= weight * fits[i].mean
        weights[()] += weight * fits[i].mean * fits[j].mean
    return {term: _rounded(weight) for term, weight in weights.items()}


def lane_costs(weights: Mapping[Term, Floats], digits: Floats) -> Floats:
    """`(N, 10)` costs from five polynomials, with class c in a word's high lane and c + 5 below."""
    paired = {
        term: (weight[:PAIRS] + weight[PAIRS:] * (GRAIN / LANE_SPAN))[:, np.newaxis]
        for term, weight in weights.items()
    }
    both = paired[()]
    for k, feature in enumerate(FEATURES):
        factor = paired[k, k] * digits[k] + paired[k,]
        if feature.parent is not None:
            factor = factor + paired[k, feature.parent] * digits[feature.parent]
        both = both + factor * digits[k]
    high = _rounded(both)
    return np.concatenate([high, (both - high) * (LANE_SPAN / GRAIN)]).T


def _rounded(values: Floats) -> Floats:
    """To the nearest multiple of the grain, as the programs do it."""
    magic = np.float32(1.5 * 2**23 * GRAIN)
    return values + magic - magic
