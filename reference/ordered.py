"""Ordered FP32 in plain NumPy: the definition of a sum, a product and a prediction.

Every operation rounds to float32 on its own. A sum starts from +0.0 and takes its terms in
ascending order, which is why neither `np.sum` nor `@` will do.
"""

import numpy as np

from sutro_check.base.arrays import Floats, Ints
from sutro_check.errors import InputError
from sutro_check.reference.loops import TRACER
from sutro_check.tiers import CLASSES


def scaled(images: Floats) -> Floats:
    """`pixel * 4 - 0.5`, one row for each image."""
    return images.reshape(len(images), -1) * np.float32(4) - np.float32(0.5)


def one_hot(labels: Ints, count: int = CLASSES) -> Floats:
    """A new last axis, with 1.0 at each label's place and 0.0 elsewhere."""
    return np.where(labels[..., np.newaxis] == np.arange(count), np.float32(1), np.float32(0))


def sum_rows(terms: Floats) -> Floats:
    """The sum over the first axis."""
    if (tracer := TRACER.get()) and (traced := tracer.sum_rows(terms)) is not None:
        return traced
    total = np.zeros(terms.shape[1:], np.float32)
    for term in terms:
        total = total + term
    return total


def matmul(left: Floats, right: Floats) -> Floats:
    """`(..., M, K)` times `(..., K, N)`. Leading axes broadcast."""
    if min(left.ndim, right.ndim) < 2 or left.shape[-1] != right.shape[-2]:
        raise InputError(
            f"matmul multiplies (..., M, K) by (..., K, N), not {left.shape} by {right.shape}"
        )
    if (tracer := TRACER.get()) and (traced := tracer.matmul(left, right)) is not None:
        return traced
    shape = np.broadcast_shapes((*left.shape[:-1], 1), (*right.shape[:-2], 1, right.shape[-1]))
    total = np.broadcast_to(np.float32(0), shape)
    for k in range(left.shape[-1]):
        total = total + left[..., k, np.newaxis] * right[..., np.newaxis, k, :]
    return total


def predict(scores: Floats) -> Ints:
    """Each row's best class. Ties go to the first, and unlike in `np.argmax` a NaN never wins."""
    best, labels = scores[..., 0], np.zeros(scores.shape[:-1], np.int64)
    for label in range(1, scores.shape[-1]):
        better = best < scores[..., label]
        best = np.where(better, scores[..., label], best)
        labels = np.where(better, label, labels)
    return labels
