"""Fitting Gaussians and scoring queries by them, in steps that `gridmodel.trace` can follow.

A Gaussian's *cost* for a query is the squared Mahalanobis distance plus the log-determinant of the
covariance: minus twice the log-likelihood, less a constant. The least cost is the best fit.
"""

from typing import NamedTuple

import numpy as np

from sutro_check.base.arrays import Array, Floats, Ints
from sutro_check.reference.loops import batched
from sutro_check.reference.numerics import log
from sutro_check.reference.ordered import matmul, sum_rows
from sutro_check.reference.params import Slots
from sutro_check.reference.routing import pick
from sutro_check.tiers import CLASSES

_PIVOT_OCTAVES = 31


class Gaussians(NamedTuple):
    mean: Floats
    """`(…, D)`"""
    covariance: Floats
    """`(…, D, D)`"""

    def leading(self, size: int) -> "Gaussians":
        """The Gaussians of the first `size` features alone."""
        return Gaussians(self.mean[..., :size], self.covariance[..., :size, :size])

    def projected(self, basis: Floats) -> "Gaussians":
        """The Gaussians of `rows @ basis`."""
        return Gaussians(matmul(self.mean, basis), matmul(basis.T, matmul(self.covariance, basis)))


def by_class(rows: Floats, labels: Ints, slots: Slots) -> Floats:
    """Route `(N, D)` rows to `(10, S, 1 + D)` slots.

    A slot holds a 1 and then its row, or all zeros if it is empty. So a sum over slots skips the
    empty ones, and starts with the number of the others.
    """
    marked = np.concatenate([np.ones_like(rows[:, :1]), rows], axis=1)
    return grouped(labels[:, np.newaxis] == np.arange(CLASSES), marked, slots)


def grouped(flags: Array, rows: Floats, slots: Slots) -> Floats:
    """Route `(N, W)` rows by `(N, G)` flags to `(G, S, W)` slots."""
    return pick(flags, rows, *slots).swapaxes(0, 1).reshape(flags.shape[1], -1, rows.shape[1])


def moments(slots: Floats) -> Floats:
    """`(G, 1 + D, 1 + D)`: the sum of `z zᵀ` over each group of `(G, S, 1 + D)` slots."""
    sums: Floats = batched(lambda group: matmul(group.swapaxes(1, 2), group), slots)
    return sums


def from_moments(sums: Floats) -> Gaussians:
    """The Gaussians that have these `moments`. An empty group gives zeros."""
    count = sums[..., :1, :1]
    means = np.divide(sums, np.where(count < 1, np.float32(1), count))
    mean = means[..., 0, 1:]
    return Gaussians(mean, means[..., 1:, 1:] - mean[..., np.newaxis] * mean[..., np.newaxis, :])


def forms(gaussians: Gaussians, ridge: float) -> tuple[Floats, Floats]:
    """The costs of G Gaussians as `(G, T)` quadratic forms, and their `(G,)` log-determinants.

    `ridge` is added to each variance. A form is the upper triangle, row by row, of the matrix that
    gives the cost from `z = (1, query)`.
    """
    size = gaussians.mean.shape[-1]

    def one(mean: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        widened = np.where(np.eye(size, dtype=bool), covariance + ridge, covariance)
        inverse, pivots = _invert_symmetric(widened)
        log_determinant = sum_rows(log(pivots, _PIVOT_OCTAVES).T)
        pull = matmul(inverse, mean[..., np.newaxis])[..., 0]
        constant = sum_rows((pull * mean).T) + log_determinant
        i, j = np.triu_indices(size)
        quadratic = inverse[:, i, j] * np.where(i == j, np.float32(1), np.float32(2))
        form = np.concatenate([constant[:, np.newaxis], -2 * pull, quadratic], axis=1)
        return form, log_determinant

    found: tuple[Floats, Floats] = batched(one, *gaussians)
    return found


def costs(forms: Floats, queries: Floats) -> Floats:
    """`(Q, G)`: the value of `(G, T)` forms at `(Q, D)` queries, by Horner's rule."""
    x, terms = queries.T.copy(), forms.T[..., np.newaxis]
    total, quadratic = terms[0], iter(terms[1 + len(x) :])
    for i in range(len(x)):
        inner = terms[1 + i]
        for j in range(i, len(x)):
            inner = inner + next(quadratic) * x[j]
        total = total + inner * x[i]
    values: Floats = total.T
    return values


def least(values: Floats) -> Floats:
    """The least along the first axis. It takes half the instructions of `np.minimum`."""
    found: Floats = values[0]
    for other in values[1:]:
        found = np.where(other < found, other, found)
    return found


def _invert_symmetric(matrices: Floats) -> tuple[Floats, Floats]:
    """`numerics.invert` for symmetric matrices, in a third of the operations: the sweep operator.

    It keeps only the upper triangle. Sweeping every pivot leaves minus the inverse.
    """
    size = matrices.shape[-1]
    i, j = np.triu_indices(size)
    at = np.zeros((size, size), np.int64)
    at[i, j] = at[j, i] = np.arange(len(i))
    table, pivots = matrices[:, i, j].T, []
    for p in range(size):
        column = table[at[p]]
        pivots.append(column[p])
        scaled = column / column[p]
        table = table - column[i] * scaled[j]
        table[at[p]] = scaled
        table[at[p, p]] = -1 / column[p]
    return -table.T[:, at], np.stack(pivots, axis=-1)
