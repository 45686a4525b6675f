"""The definition of QDA. Every other implementation is checked against these bits.

As published, it has no guard: an empty class or a singular covariance gives that class NaN
scores. A learner that wants a guard passes `regularize`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sutro_check.base.arrays import Floats, Ints, Outputs
from sutro_check.reference.ordered import matmul, predict, scaled, sum_rows
from sutro_check.reference.qda.params import LN_2, LOG_HIGH, LOG_LOW, LOG_POWERS, LOG_STEPS
from sutro_check.tiers import CLASSES

HALF, ONE, TWO = np.float32(0.5), np.float32(1), np.float32(2)


class Model(NamedTuple):
    mean: Floats
    """`(10, D)`"""
    upper: Floats
    """`(10, D, D)`: each inverse covariance, doubled above the diagonal and zero below it."""
    constant: Floats
    """`(10,)`"""


def score(model: Model, queries: Floats) -> Floats:
    """`(Q, 10)` log-likelihoods of `(Q, D)` queries."""
    d = queries.T[:, :, np.newaxis] - model.mean.T[:, np.newaxis]  # feature, query, class
    upper = model.upper.transpose(1, 2, 0)[:, :, np.newaxis]
    inner = np.stack([sum_rows(upper[i, i:] * d[i:]) for i in range(len(d))])
    return model.constant - HALF * sum_rows(d * inner)


@dataclass(frozen=True)
class Loops:
    """The two steps whose work grows with the rows, which are all that `tuned` replaces."""

    matmul: Callable[[Floats, Floats], Floats]
    score: Callable[[Model, Floats], Floats]


PLAIN = Loops(matmul, score)


def learn(
    train_images: Floats, train_labels: Ints, test_images: Floats, loops: Loops = PLAIN
) -> Outputs:
    """Train and predict. Returns "labels", "scores" and the three arrays of `Model`."""
    return classify(scaled(train_images), train_labels, scaled(test_images), loops)


@np.errstate(all="ignore")  # a singular class has well-defined bits too
def classify(
    x: Floats,
    labels: Ints,
    queries: Floats,
    loops: Loops,
    regularize: Callable[[Floats], Floats] = np.asarray,
) -> Outputs:
    """QDA on `(rows, D)` features. `regularize` maps the `(10, D, D)` covariances to others."""
    classes = [x[labels == label] for label in range(CLASSES)]
    mean, covariance = map(np.stack, zip(*(moments(rows, loops) for rows in classes), strict=True))
    inverse, pivots = invert(regularize(covariance))
    prior = np.array([len(rows) for rows in classes], np.float32) / np.float32(len(x))
    model = Model(
        mean=mean,
        upper=np.triu(np.where(np.eye(x.shape[1]), inverse, TWO * inverse)),
        constant=log(prior) - HALF * sum_rows(log(pivots)),
    )
    scores = loops.score(model, queries)
    return {"labels": predict(scores), "scores": scores, **model._asdict()}


def moments(x: Floats, loops: Loops) -> tuple[Floats, Floats]:
    """The mean `(D,)` and covariance `(D, D)` of `(rows, D)` features."""
    count = np.float32(len(x))
    mean = loops.matmul(np.ones((1, len(x)), np.float32), x)[0] / count
    return mean, loops.matmul(x.T, x) / count - np.outer(mean, mean)


def invert(matrices: Floats) -> tuple[Floats, Floats]:
    """Gauss-Jordan with no pivoting: the `(K, D, D)` inverses, and the `(D, K)` pivots."""
    size = matrices.shape[-1]
    identity = np.broadcast_to(np.eye(size, dtype=np.float32), matrices.shape)
    table = np.concatenate([matrices, identity], axis=-1)
    pivots = np.empty((size, len(matrices)), np.float32)
    for p in range(size):
        pivots[p] = table[:, p, p]
        row = table[:, p] / pivots[p, :, np.newaxis]
        table -= table[:, :, p, np.newaxis] * row[:, np.newaxis]
        table[:, p] = row
    return table[..., size:], pivots


def log(v: Floats) -> Floats:
    """The natural logarithm from the four operations alone, as the grid has no others."""
    k = np.zeros_like(v)
    for _ in range(LOG_STEPS):
        v, k = np.where(v > LOG_HIGH, v * HALF, v), k + (v > LOG_HIGH)
    for _ in range(LOG_STEPS):
        v, k = np.where(v < LOG_LOW, v * TWO, v), k - (v < LOG_LOW)
    term = total = z = (v - ONE) / (v + ONE)
    for power in LOG_POWERS:
        term = term * (z * z)
        total = total + term / np.float32(power)
    return k * np.float32(LN_2) + TWO * total
