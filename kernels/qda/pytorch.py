"""QDA and PCA-QDA in plain PyTorch: the baselines that the Triton kernels are timed against.

Sums are in the library's order, so accuracy matches the reference and bits do not. Nothing here
reads a value back to the host, which is what lets a CUDA graph capture it. That rules out
boolean indexing, and `torch.linalg`, some of whose back ends synchronise.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from sutro_check.reference.pca_qda.params import PcaQda
from sutro_check.tiers import CLASSES, Tier


def qda(train_images: Tensor, train_labels: Tensor, test_images: Tensor) -> Tensor:
    """The labels of the test images."""
    x, queries = (images.flatten(1) * 4 - 0.5 for images in (train_images, test_images))
    return _predict(queries, *_class_moments(x, train_labels))


def pca_qda(tier: Tier, pca: PcaQda, device: str = "cuda") -> Callable[..., Tensor]:
    """A function like `qda`, with its start basis already on the device."""
    start = torch.from_numpy(pca.start_basis(tier.pixels)).to(device)
    return partial(_pca_qda, pca=pca, start=start)


def _pca_qda(
    train_images: Tensor, train_labels: Tensor, test_images: Tensor, pca: PcaQda, start: Tensor
) -> Tensor:
    u, queries = train_images.flatten(1).sqrt(), test_images.flatten(1).sqrt()
    centre = u[: pca.basis_rows].mean(0)
    u, queries = u - centre, queries - centre
    sample = u[: pca.basis_rows]
    basis = leading_subspace(sample.T @ sample / len(sample), start, pca.rounds)

    counts, mean, covariance = _class_moments(u @ basis, train_labels)
    diagonal = covariance.diagonal(dim1=1, dim2=2)
    variance = diagonal.mean(1, keepdim=True)
    covariance *= 1 - pca.shrinkage
    diagonal.add_(variance, alpha=pca.shrinkage)
    return _predict(queries @ basis, counts, mean, covariance)


def leading_subspace(covariance: Tensor, basis: Tensor, rounds: int) -> Tensor:
    for _ in range(rounds):
        v = covariance @ basis
        for i in range(v.shape[1] - 1):
            dots = v[:, i] @ v[:, i:]
            v[:, i + 1 :].addcmul_(v[:, i, None], dots[1:] / dots[0], value=-1)
        basis = v / v.abs().amax(0)
    return basis


def _class_moments(x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each class's count `(10,)`, mean `(10, D)` and covariance `(10, D, D)`."""
    member = (labels == torch.arange(CLASSES, device=x.device)[:, None]).float()
    counts = member.sum(1)
    weights = member / counts[:, None]
    mean = weights @ x
    products = (weights[:, None] * x.T) @ x
    return counts, mean, products - mean[:, :, None] * mean[:, None]


def _predict(queries: Tensor, counts: Tensor, mean: Tensor, covariance: Tensor) -> Tensor:
    inverse, pivots = invert(covariance)
    constant = counts.log() - 0.5 * pivots.log().sum(1)
    d = queries - mean[:, None]
    scores = constant[:, None] - 0.5 * (d @ inverse * d).sum(2)
    return scores.nan_to_num(nan=-torch.inf).argmax(0)  # argmax would let a NaN win


def invert(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """Gauss-Jordan with no pivoting: the `(K, D, D)` inverses, and the `(K, D)` pivots."""
    size = matrices.shape[-1]
    identity = torch.eye(size, device=matrices.device).expand_as(matrices)
    table, pivots = torch.cat([matrices, identity], dim=2), []
    for p in range(size):
        pivots.append(table[:, p, p])
        row = table[:, p] / pivots[p][:, None]
        table = torch.addcmul(table, table[:, :, p, None], row[:, None], value=-1)
        table[:, p] = row
    return table[..., size:], torch.stack(pivots, dim=1)
