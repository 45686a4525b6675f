"""Straightening images and sampling them, in steps that `gridmodel.trace` can follow.

Arrays here keep the images on their last axis, as in `(height, width, N)`. A *place* is a position
in pixels, counted from the middle of its axis. Every function treats the two directions of an axis
alike, so a flipped image gives the flipped result, to within rounding.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sutro_check.base.arrays import Floats
from sutro_check.reference.loops import TRACER
from sutro_check.reference.numerics import root
from sutro_check.reference.ordered import sum_rows
from sutro_check.reference.params import FLOOR, Pose

_CACHED_PIXELS = 200_000


class Lattice(NamedTuple):
    """Places to sample: `counts[r]` of them in row r, one pitch apart and centred on the row."""

    counts: tuple[int, ...]
    usual_pitch: float
    """Roughly the pitch, in pixels. It chooses the pixels that each sample can reach."""

    @property
    def points(self) -> Floats:
        """`(2, D, 1)`: each sample's row, and its offset in pitches, both from the middle."""
        rows = np.repeat(centred(len(self.counts)), self.counts)
        return np.stack([rows, np.concatenate([*map(centred, self.counts)])])[..., np.newaxis]

    def sample(self, interpolate: Callable[..., Floats], rows: Floats, places: Floats) -> Floats:
        """`(D, N)` samples of `(R, width, N)` rows, by `interpolate(row, places, near)`."""
        ends = np.cumsum(self.counts)
        samples = [
            interpolate(row, places[end - count : end], self.usual_pitch * centred(count))
            for row, count, end in zip(rows, self.counts, ends, strict=True)
        ]
        return np.concatenate(samples)


def centred(count: int) -> Floats:
    """The places of `count` pixels in a line."""
    return np.arange(count, dtype=np.float32) - np.float32((count - 1) / 2)


def per_image(function: Callable[[Floats], Floats], images: Floats) -> Floats:
    """Apply a function from `(S, S, N)` to `(D, N)` to `(N, 1, S, S)` images, and give `(N, D)`.

    NumPy gives it a few images at a time, so that its arrays stay in the processor's cache.
    """

    def apply(some: Floats) -> Floats:
        return function(some[:, 0].transpose(1, 2, 0).copy()).T

    if TRACER.get():
        return apply(images)
    step = max(1, _CACHED_PIXELS // images[0].size)
    return np.concatenate([apply(images[i : i + step]) for i in range(0, len(images), step)])


def raise_faint(x: Any, lift: float, knee: float) -> Any:
    """Add up to `lift`, and half of that at `x = knee`: like a square root, in four operations.

    `x` may be an array or a tensor.
    """
    return x + (lift - lift * knee / (x + knee))


def pose(ink: Floats) -> Pose[Floats]:
    """The pose of `(height, width, N)` ink."""
    columns = ink.swapaxes(0, 1)
    by_x, by_y = sum_rows(ink), sum_rows(columns)
    mass = sum_rows(by_y) + FLOOR
    x, y = _moment(by_x, 1) / mass, _moment(by_y, 1) / mass
    xx, yy = _moment(by_x, 2) / mass - x * x, _moment(by_y, 2) / mass - y * y
    xy = _moment(_moment(columns, 1), 1) / mass - x * y
    slant = xy / (yy + FLOOR)
    return Pose(x, y, slant, xx - slant * xy, yy)


def slide(pixels: Floats, place: Floats, steps: int) -> tuple[Floats, Floats]:
    """`pixels[k : k + len(pixels) - steps]` and `place - k`, with no index that depends on data.

    k is the whole part of `place`, kept from 0 to `steps`. This is a barrel shifter: each stage
    moves the pixels, or leaves them, by half of the steps that remain.
    """
    while steps:
        stride = (steps + 1) // 2
        stays = place < stride
        pixels = np.where(stays, pixels[:-stride], pixels[stride:])
        place, steps = np.where(stays, place, place - stride), steps - stride
    return pixels, place


def linear(line: Floats, places: Floats, near: Floats, pieces: int) -> Floats:
    """Interpolate a `(length, …)` line of pixels at `(S, …)` places. Beyond its ends it is blank.

    `near` is `(S,)` and constant, and says roughly where each place will be. Only the `pieces`
    intervals nearest to that are considered, and the outermost two extend without limit. Choose
    `pieces` so that there is no tie for the nearest, or one side will be favoured.
    """
    (left, right), t = _neighbours(line, places, near, pieces, 2)
    value: Floats = left + t * (right - left)
    return value


def quadratic(line: Floats, places: Floats, near: Floats, pieces: int, sharpen: float) -> Floats:
    """Like `linear`, but along a quadratic B-spline, which has one piece for each pixel.

    The spline blurs, so each pixel first loses `sharpen` times its two neighbours.
    """
    padded = _padded(line, 1)
    sharp = line - sharpen * (padded[:-2] + padded[2:])
    (left, middle, right), t = _neighbours(sharp, places, near, pieces, 3)
    rise = middle - left
    value: Floats = (left + middle) * 0.5 + t * (rise + t * ((right - middle - rise) * 0.5))
    return value


def unit_length(vectors: Floats, usual_length: float) -> Floats:
    """Scale `(D, N)` vectors to about length 1, by two Newton steps from `usual_length`."""
    return vectors / root(sum_rows(vectors * vectors), usual_length, steps=2)


def _moment(line: Floats, power: int) -> Floats:
    """The sum of `place**power * line[place]`. Taking mirror pairs together halves the products."""
    half = len(line) // 2
    before, after = line[:half][::-1], line[-half:]
    pairs = after - before if power % 2 else after + before
    weights = centred(len(line))[-half:] ** power
    return sum_rows(pairs * weights.reshape(-1, *[1] * (line.ndim - 1)))


def _neighbours(
    line: Floats, places: Floats, near: Floats, pieces: int, taps: int
) -> tuple[Floats, Floats]:
    """The `taps` pixels around each place, and how far it is into their piece, from 0 to 1."""
    span = pieces + taps - 1
    first = np.round(near + (len(line) - span) / 2).astype(np.int64)
    margin = max(0, -first.min(), first.max() + span - len(line))
    pixels = _padded(line, margin)[margin + first + np.arange(span)[:, np.newaxis]]
    start = (first + (taps - len(line) - 1) / 2).astype(np.float32)
    return slide(pixels, places - start.reshape(-1, *[1] * (places.ndim - 1)), pieces - 1)


def _padded(line: Floats, margin: int) -> Floats:
    return np.pad(line, [(margin, margin)] + [(0, 0)] * (line.ndim - 1))
