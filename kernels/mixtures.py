"""Classifying by one or more Gaussians a class, in PyTorch that a CUDA graph can capture.

On a card a launch costs more than its arithmetic, so nothing here routes rows or screens queries.
Every Gaussian is fitted in one matrix product, and every query is scored in another.
"""

import torch
from torch import Tensor

from sutro_check.kernels.qda.pytorch import invert, leading_subspace
from sutro_check.reference.params import Mixture
from sutro_check.tiers import CLASSES

_K_MEANS_ROUNDS = 4


def principal_components(rows: Tensor, sample_rows: int, start: Tensor) -> Tensor:
    """Projects `(N, D)` rows on the principal directions of the first `sample_rows` of them.

    The directions come from subspace iteration, which begins with the basis `start`.
    """
    sample = rows[:sample_rows] - rows[:sample_rows].mean(0)
    scatter = sample.T @ sample
    scatter = scatter / scatter.diagonal().sum().clamp_min(1e-12)
    # Squaring the scatter halves the rounds, and their Gram-Schmidt takes most of the launches.
    basis = leading_subspace(scatter @ scatter, start, rounds=2)
    return rows @ torch.nn.functional.normalize(basis, dim=0)


def qda(rows: Tensor, labels: Tensor, ridge: float) -> Tensor:
    """Learn from the first of `(N, D)` rows, one for each label, and label the others."""
    terms = _terms(rows)
    sums = _one_hot(labels, CLASSES) @ terms[: len(labels)]
    forms = _forms(*_gaussians(sums, rows.shape[1]), ridge)
    return (terms[len(labels) :] @ forms.T).argmin(1)


def classify(rows: Tensor, labels: Tensor, mixture: Mixture) -> Tensor:
    """The same as `qda`, with the mixture's parts, prior and ridge, and no limit on slots."""
    terms, size = _terms(rows), rows.shape[1]
    parts = _k_means(rows[: len(labels)], labels, mixture.parts)
    sums = _one_hot(parts, CLASSES * mixture.parts) @ terms[: len(labels)]
    sums = sums.view(CLASSES, mixture.parts, -1)
    mean, covariance = _gaussians(sums, size)
    whole = _gaussians(sums.sum(1, keepdim=True), size)[1]
    counts = sums[..., :1, None]
    covariance = torch.lerp(whole, covariance, counts / (counts + mixture.prior_rows))
    forms = _forms(mean.flatten(0, 1), covariance.flatten(0, 1), mixture.ridge)
    return (terms[len(labels) :] @ forms.T).argmin(1) // mixture.parts


def _k_means(rows: Tensor, labels: Tensor, count: int) -> Tensor:
    """Each row's part, numbered `label * count + k`. It starts from an arbitrary split."""
    order = torch.arange(len(rows), device=rows.device)
    parts = labels * count + order % count
    for _ in range(_K_MEANS_ROUNDS):
        members = _one_hot(parts, CLASSES * count)
        centres = members @ rows / members.sum(1, keepdim=True).clamp_min(1)
        nearness = torch.addmm(centres.square().sum(1), rows, centres.T, beta=-0.5)
        parts = labels * count + nearness.view(len(rows), CLASSES, count)[order, labels].argmax(1)
    return parts


def _one_hot(groups: Tensor, count: int) -> Tensor:
    """`(count, N)` one-hot columns. PyTorch's own syncs with the host, so a graph can't hold it."""
    return (groups == torch.arange(count, device=groups.device)[:, None]).float()


def _triangle(size: int, like: Tensor) -> tuple[Tensor, ...]:
    return torch.triu_indices(size, size, device=like.device).unbind()


def _terms(rows: Tensor) -> Tensor:
    """`(N, T)`: the upper triangle of `z zᵀ`, for `z = (1, row)`."""
    z = torch.nn.functional.pad(rows, (1, 0), value=1)
    i, j = _triangle(z.shape[1], z)
    return z[:, i] * z[:, j]


def _gaussians(sums: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The means and covariances of groups, from their `(…, T)` sums of terms."""
    i, j = _triangle(1 + size, sums)
    means = sums.new_empty((*sums.shape[:-1], 1 + size, 1 + size))
    means[..., i, j] = means[..., j, i] = sums / sums[..., :1].clamp_min(1)
    mean = means[..., 0, 1:]
    return mean, means[..., 1:, 1:] - mean[..., None] * mean[..., None, :]


def _forms(mean: Tensor, covariance: Tensor, ridge: float) -> Tensor:
    """`(G, T)`: the weights of the terms in each Gaussian's cost."""
    size = mean.shape[1]
    inverse, pivots = invert(covariance + ridge * torch.eye(size, device=mean.device))
    pull = (inverse @ mean[..., None])[..., 0]
    constant = (pull * mean + pivots.log()).sum(1, keepdim=True)
    i, j = _triangle(size, mean)
    return torch.cat([constant, -2 * pull, inverse[:, i, j] * (1 + (i < j))], dim=1)
