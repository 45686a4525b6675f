"""Straightening images and sampling them, in PyTorch that a CUDA graph can capture.

Images are `(N, 1, height, width)`. Places are in pixels from the middle of an image, and have the
images on their last axis, as in `reference.images`, so one formula for them can serve both.
"""

import torch
from torch import Tensor
from torch.nn import functional

from sutro_check.reference.params import FLOOR, Pose


def pose(ink: Tensor) -> Pose[Tensor]:
    """The pose of each image, from one matrix product with the powers of the pixels' places."""
    lines = (torch.arange(size, device=ink.device) - (size - 1) / 2 for size in ink.shape[2:])
    ys, xs = torch.meshgrid(*lines, indexing="ij")
    powers = torch.stack([torch.ones_like(xs), xs, ys, xs * xs, ys * ys, xs * ys])
    sums = powers.flatten(1) @ ink.flatten(1).T
    x, y, xx, yy, xy = sums[1:] / (sums[0] + FLOOR)
    xx, yy, xy = xx - x * x, yy - y * y, xy - x * y
    slant = xy / (yy + FLOOR)
    return Pose(x, y, slant, xx - slant * xy, yy)


def sample(ink: Tensor, ys: Tensor, xs: Tensor, mode: str) -> Tensor:
    """`(N, …)`: the ink at `(…, N)` places, by "bilinear" or "bicubic" interpolation.

    `ys` is broadcast to the shape of `xs`.
    """
    height, width = ink.shape[2:]
    places = xs * (2 / width), (ys * (2 / height)).expand_as(xs)
    grid = torch.stack([axis.movedim(-1, 0) for axis in places], dim=-1)
    found = functional.grid_sample(ink, grid.view(len(ink), 1, -1, 2), mode, align_corners=False)
    return found.view(grid.shape[:-1])
