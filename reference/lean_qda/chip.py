"""The definition of the lean QDA as the whole chip runs it: no windows, no lanes, chosen rows.

A class's *cost* for an image is -2 ln(likelihood) plus a constant. The least cost wins.
"""

from dataclasses import dataclass

import numpy as np

from sutro_check.arrays import Floats, Ints, Outputs
from sutro_check.errors import InputError
from sutro_check.reference.checks import require_integer
from sutro_check.reference.lean_qda import tree
from sutro_check.reference.lean_qda.params import FEATURES, PIXELS
from sutro_check.reference.ordered import predict
from sutro_check.tiers import CLASSES, SMALL

PORTS = 250
"""Rows `m`, `m + 250`, … of a tape arrive in the same columns of the chip: they are *file* m."""
FILE_ROWS = SMALL.train_rows // PORTS
FREE_LABEL_HOPS = 50
"""A label can travel this far while its image's features are made."""

STACKING = (5, 1, 2, 3, 4, 0, 6, 7)
"""A class's features from its lowest row of processors up. Sums over them run downward."""


@dataclass(frozen=True)
class ChipQda:
    rows: int
    """How many training rows are learned from."""

    def __post_init__(self) -> None:
        require_integer("rows", self.rows, 2 * FILE_ROWS, SMALL.train_rows)
        if self.rows % FILE_ROWS:
            raise InputError(f"rows must be a multiple of {FILE_ROWS}, and {self.rows} is not")

    def files(self) -> Ints:
        """The quickest to bring together and to the centre. Positions decide it, never data."""
        labels = np.arange(PORTS)
        images = image_column(labels)
        hops = abs(images - PORTS // 2) + np.maximum(abs(labels - images), FREE_LABEL_HOPS)
        return np.argsort(hops, kind="stable")[: self.rows // FILE_ROWS]


def image_column(files: Ints) -> Ints:
    """Where the middle pixels of a file's images arrive."""
    return (PIXELS * files + PIXELS // 2) % PORTS


def require_task(train_rows: int, test_rows: int, pixels: int) -> None:
    if (train_rows, test_rows, pixels) != (SMALL.train_rows, SMALL.test_rows, SMALL.pixels):
        raise InputError("the whole-chip layout is for the small tier only")


def learn(train_images: Floats, train_labels: Ints, test_images: Floats, chip: ChipQda) -> Outputs:
    """Train and predict. Returns "labels", "variances" as `(10, 8)` and "costs" as `(Q, 10)`."""
    require_task(len(train_images), len(test_images), train_images[0].size)
    rows = np.add.outer(PORTS * np.arange(FILE_ROWS), chip.files()).ravel()
    sums = tree.class_sums(tree.features(train_images[rows]), train_labels[rows])
    fits = [tree.fit_feature(k, sums) for k in range(len(FEATURES))]
    digits = tree.features(test_images)[..., np.newaxis]

    def misfit(k: int) -> Floats:
        fit, parent = fits[k], FEATURES[k].parent
        if fit.slope is None or fit.parent_mean is None:
            error = digits[k] - fit.mean
        else:
            offset = fit.mean - fit.slope * fit.parent_mean
            error = digits[k] - fit.slope * digits[parent] - offset
        return np.asarray(error * error / fit.variance)

    logs = [tree.add_log(np.zeros(CLASSES, np.float32), fit.variance) for fit in fits]
    costs = _downward([misfit(k) for k in range(len(FEATURES))]) + _downward(logs)
    variances = np.stack([fit.variance for fit in fits], axis=1)
    return {"labels": predict(-costs), "variances": variances, "costs": costs}


def _downward(terms: list[Floats]) -> Floats:
    total, *others = (terms[k] for k in reversed(STACKING))
    for term in others:
        total = total + term
    return total
