"""The definition of QDA. Every other implementation is checked against these bits.

As published, it has no guard: an empty class or a singular covariance gives that class NaN
scores. A learner that wants a guard passes `regularize`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sutro_check.base.arrays import Floats, Ints, Outputs
from sutro_check.reference import numerics
from sutro_check.reference.loops import batched
from sutro_check.reference.ordered import matmul, predict, scaled, sum_rows
from sutro_check.reference.qda.params import LOG_STEPS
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


def class_moments(x: Floats, labels: Ints) -> tuple[Floats, Floats, Floats]:
    """Each class's count `(10,)`, mean `(10, D)` and covariance `(10, D, D)`.

    A class takes the other classes' rows as zeros, which leave the bits of a sum as they are.
    """
    mine = labels[:, np.newaxis] == np.arange(CLASSES)
    counts = sum_rows(mine.astype(np.float32))
    rows = np.where(mine[..., np.newaxis], x[:, np.newaxis], 0)  # row, class, feature
    means = np.divide(sum_rows(rows), counts[:, np.newaxis])
    products = matmul(rows.transpose(1, 2, 0), rows.swapaxes(0, 1))
    outer = means[:, :, np.newaxis] * means[:, np.newaxis]
    return counts, means, products / counts[:, np.newaxis, np.newaxis] - outer


@dataclass(frozen=True)
class Loops:
    """The steps whose work grows with the rows, which are all that `tuned` replaces."""

    matmul: Callable[[Floats, Floats], Floats]
    class_moments: Callable[[Floats, Ints], tuple[Floats, Floats, Floats]]
    score: Callable[[Model, Floats], Floats]


PLAIN = Loops(matmul, class_moments, score)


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
    regularize: Callable[[Floats], Floats] = np.copy,
) -> Outputs:
    """QDA on `(rows, D)` features. `regularize` maps the `(10, D, D)` covariances to others."""
    counts, mean, covariance = loops.class_moments(x, labels)
    inverse, pivots = batched(numerics.invert, regularize(covariance))
    model = Model(
        mean=mean,
        upper=np.triu(np.where(np.eye(x.shape[1]), inverse, TWO * inverse)),
        constant=log(counts / np.float32(len(x))) - HALF * sum_rows(log(pivots).T),
    )
    scores = loops.score(model, queries)
    return {"labels": predict(scores), "scores": scores, **model._asdict()}


def moments(x: Floats, loops: Loops) -> tuple[Floats, Floats]:
    """The mean `(D,)` and covariance `(D, D)` of `(rows, D)` features."""
    count = np.float32(len(x))
    mean = loops.matmul(np.ones((1, len(x)), np.float32), x)[0] / count
    return mean, loops.matmul(x.T, x) / count - np.outer(mean, mean)


def log(v: Floats) -> Floats:
    """The natural logarithm, over the published range."""
    return numerics.log(v, LOG_STEPS)
