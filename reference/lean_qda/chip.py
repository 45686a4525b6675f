"""The definition of the lean QDA as the whole chip runs it: the tree, with no windows or lanes.

A class's *cost* for an image is -2 ln(likelihood) plus a constant. The least cost wins.
"""

import numpy as np

from sutro_check.base.arrays import Floats, Ints, Outputs
from sutro_check.errors import InputError
from sutro_check.reference.lean_qda import tree
from sutro_check.reference.lean_qda.params import FEATURES, PIXELS, STACKING
from sutro_check.reference.ordered import predict
from sutro_check.tiers import CLASSES


def learn(train_images: Floats, train_labels: Ints, test_images: Floats) -> Outputs:
    """Train and predict. Returns "labels", "variances" as `(10, 8)` and "costs" as `(Q, 10)`."""
    if train_images[0].size != PIXELS:
        raise InputError(f"the lean QDA needs {PIXELS} pixels, not {train_images[0].size}")
    sums = tree.class_sums(tree.features(train_images), train_labels)
    fits = [tree.fit_feature(k, sums) for k in range(len(FEATURES))]
    digits = tree.features(test_images)[..., np.newaxis]
    misfits, logs = [], []
    for feature, fit, digit in zip(FEATURES, fits, digits, strict=True):
        if fit.slope is None or fit.parent_mean is None:
            error = digit - fit.mean
        else:
            offset = fit.mean - fit.slope * fit.parent_mean
            error = digit - fit.slope * digits[feature.parent] - offset
        misfits.append(error * error / fit.variance)
        logs.append(tree.add_log(np.zeros(CLASSES, np.float32), fit.variance))
    costs = _downward(misfits) + _downward(logs)
    variances = np.stack([fit.variance for fit in fits], axis=1)
    return {"labels": predict(-costs), "variances": variances, "costs": costs}


def _downward(terms: list[Floats]) -> Floats:
    total, *others = (terms[k] for k in reversed(STACKING))
    for term in others:
        total = total + term
    return total
