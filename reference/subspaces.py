"""The directions in which rows vary most, in steps that `gridmodel.trace` can follow."""

from collections.abc import Callable

import numpy as np

from sutro_check.base.arrays import Floats
from sutro_check.errors import InputError
from sutro_check.reference.loops import repeat
from sutro_check.reference.numerics import root
from sutro_check.reference.ordered import matmul, sum_rows


def start_basis(features: int, size: int) -> Floats:
    """`(features, size)` seeded noise, from which `leading_basis` starts."""
    return np.random.Generator(np.random.PCG64(0)).random((features, size), np.float32) - 0.5


def leading_basis(scatter: Floats, size: int, rounds: int = 8) -> Floats:
    """`(D, size)` orthonormal columns, near the leading eigenvectors of a `(D, D)` scatter matrix.

    This is subspace iteration with Gram-Schmidt, so the first columns are the strongest. With
    few rounds, the result depends on how the seeded start happens to lie.
    """

    def settle_first(basis: Floats) -> Floats:
        """Scale the first column to length 1, take it out of the others, and move it to the end."""
        first, others = basis[:, :1], basis[:, 1:]
        first = first / (root(sum_rows(first * first)) + 2.0**-60)
        return np.concatenate([others - first * matmul(first.T, others), first], axis=1)

    def improve(basis: Floats) -> Floats:
        return repeat(size, settle_first, matmul(scatter, basis))

    return repeat(rounds, improve, start_basis(len(scatter), size))


def scatter(rows: Floats) -> Floats:
    """The `(D, D)` covariance of `(N, D)` rows."""
    mean, products = (np.divide(sums, len(rows)) for sums in (sum_rows(rows), matmul(rows.T, rows)))
    covariance: Floats = products - mean[:, np.newaxis] * mean
    return covariance


def principal_components(
    features: Callable[[Floats], Floats], train: Floats, test: Floats, size: int, sample_rows: int
) -> tuple[Floats, Floats]:
    """The `size` principal components of the features of training and test images.

    The basis comes from the first `sample_rows` training images. A grid program then has it before
    the others arrive, and never has to store their features.
    """
    if not 0 < sample_rows < len(train):
        raise InputError(
            f"sample_rows must be at least 1 and under the {len(train):,} training rows, "
            f"not {sample_rows:,}"
        )
    sample = features(train[:sample_rows])
    basis = leading_basis(scatter(sample), size)
    rows = [matmul(sample, basis), matmul(features(train[sample_rows:]), basis)]
    return np.concatenate(rows), matmul(features(test), basis)
