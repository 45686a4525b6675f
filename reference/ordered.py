"""Ordered FP32 in plain NumPy: the definition of a sum, a product and a prediction.

Every operation rounds to float32 on its own. A sum starts from +0.0 and takes its terms in
ascending order, which is why neither `np.sum` nor `@` will do.
"""

import numpy as np

from sutro_check.base.arrays import Floats, Ints


def scaled(images: Floats) -> Floats:
    """`pixel * 4 - 0.5`, one row for each image."""
    return images.reshape(len(images), -1) * np.float32(4) - np.float32(0.5)


def sum_rows(terms: Floats) -> Floats:
    """The sum over the first axis."""
    total = np.zeros(terms.shape[1:], np.float32)
    for term in terms:
        total = total + term
    return total


def matmul(left: Floats, right: Floats) -> Floats:
    """`(M, K)` times `(K, N)`."""
    total = np.zeros((left.shape[0], right.shape[1]), np.float32)
    for k in range(left.shape[1]):
        total = total + left[:, k, np.newaxis] * right[k]
    return total


def predict(scores: Floats) -> Ints:
    """Each row's best class. Ties go to the first, and unlike in `np.argmax` a NaN never wins."""
    best, labels = scores[:, 0], np.zeros(len(scores), np.int64)
    for label in range(1, scores.shape[1]):
        better = best < scores[:, label]
        best = np.where(better, scores[:, label], best)
        labels[better] = label
    return labels
