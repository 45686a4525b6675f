"""The definition of PCA-QDA."""

from functools import partial

import numpy as np

from sutro_check.base.arrays import Floats, Ints, Outputs
from sutro_check.reference.ordered import sum_rows
from sutro_check.reference.pca_qda.params import PcaQda
from sutro_check.reference.qda.plain import HALF, ONE, PLAIN, Loops, classify, moments


@np.errstate(all="ignore")  # too few distinct images for a basis give NaN scores
def learn(
    train_images: Floats, train_labels: Ints, test_images: Floats, pca: PcaQda, loops: Loops = PLAIN
) -> Outputs:
    """Train and predict. Returns "basis", and all that `qda.plain.classify` does."""
    u, queries = (_sqrt(images.reshape(len(images), -1)) for images in (train_images, test_images))
    centre, covariance = moments(u[: pca.basis_rows], loops)
    basis = leading_subspace(covariance, pca.start_basis(u.shape[1]), pca.rounds, loops)
    u, queries = (loops.matmul(rows - centre, basis) for rows in (u, queries))
    regularize = partial(shrunk, share=np.float32(pca.shrinkage))
    return {**classify(u, train_labels, queries, loops, regularize), "basis": basis}


def leading_subspace(covariance: Floats, basis: Floats, rounds: int, loops: Loops) -> Floats:
    """Subspace iteration from `basis`. The columns end orthogonal, with a largest entry of ±1."""
    for _ in range(rounds):
        v = loops.matmul(covariance, basis)
        # Gram-Schmidt. Each finished column is taken out of all later ones at once.
        for i in range(v.shape[1] - 1):
            dots = loops.matmul(v[np.newaxis, :, i], v[:, i:])[0]
            v[:, i + 1 :] -= dots[1:] / dots[0] * v[:, i, np.newaxis]
        basis = v / np.abs(v).max(axis=0)
    return basis


def shrunk(covariances: Floats, share: np.float32) -> Floats:
    """Each of `(K, D, D)` covariances, moved toward the sphere of the same trace."""
    size = covariances.shape[-1]
    variance = sum_rows(covariances.diagonal(axis1=1, axis2=2).T) / np.float32(size)
    kept = (ONE - share) * covariances
    return np.where(np.eye(size), kept + share * variance[:, np.newaxis, np.newaxis], kept)


def _sqrt(pixels: Floats) -> Floats:
    """Six steps of Newton's method, as the grid has no square root."""
    u = pixels + np.float32(1e-6)
    for _ in range(6):
        u = HALF * (u + pixels / u)
    return u
