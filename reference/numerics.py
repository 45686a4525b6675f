"""What the grid has no instruction for, written with the four operations and comparisons.

Each function takes float32 arrays, and gives the same bits in NumPy as in a traced program.
"""

import math

import numpy as np

from sutro_check.base.arrays import Floats

LOG_LOW, LOG_HIGH = 0.75, 1.5
"""A logarithm's argument is halved or doubled into this range."""
LOG_POWERS = range(3, 16, 2)
"""The powers that the series for atanh takes, after the first."""
LN_2 = math.log(2)
ALL_OCTAVES = 150
"""Every positive float32 is within this many factors of two of 1."""

_LN_2_HEAD = 0.693359375
"""The first 9 bits of ln 2, so that its product with an exponent is exact."""


def nearest(x: Floats, unit: float = 1) -> Floats:
    """The nearest multiple of `unit`, a power of two, for `|x|` up to 2²² units; ties to even."""
    shift = 1.5 * 2**23 * unit
    return (x + shift) - shift


@np.errstate(all="ignore")
def root(x: Floats, guess: Floats | float | None = None, steps: int = 3) -> Floats:
    """The square root, by `steps` of Newton's method.

    With a positive `guess` it takes just those steps, at three instructions each. Without one, it
    first scales `x` to near 1, and is within 1 ulp for every float32, at about 130 instructions.
    """
    if guess is None:
        scaled, exponent = _reduced(x, 4, 0.5, 2, ALL_OCTAVES // 2)
        found = _times_two_to(root(scaled, (scaled + 1) * 0.5, steps), exponent, ALL_OCTAVES // 2)
        return np.where(x < 0, np.nan, np.where((x > 0) & (x < np.inf), found, x))
    y: Floats = np.broadcast_to(guess, x.shape).astype(np.float32)
    for _ in range(steps):
        y = (y + x / y) * np.float32(0.5)
    return y


@np.errstate(all="ignore")
def log(x: Floats, octaves: int = ALL_OCTAVES) -> Floats:
    """The natural logarithm of a positive, finite `x`. Any other `x` gives a meaningless result.

    Fewer `octaves` cost less, and serve for `x` within that many factors of two of 1.
    """
    x, exponent = _reduced(x, 2, LOG_LOW, LOG_HIGH, octaves)
    term = total = z = (x - 1) / (x + 1)
    for power in LOG_POWERS:
        term = term * (z * z)
        total = total + term / power
    logarithm: Floats = exponent * LN_2 + 2 * total
    return logarithm


@np.errstate(all="ignore")
def exp(x: Floats) -> Floats:
    """e to the power `x`, within 2 ulps."""
    x = np.clip(x, -104, 89)  # beyond these, the result is 0 or infinity
    exponent = nearest(x / LN_2)
    rest = (x - exponent * _LN_2_HEAD) - exponent * (LN_2 - _LN_2_HEAD)
    total = rest / math.factorial(7)
    for power in range(6, 0, -1):
        total = (total + 1 / math.factorial(power)) * rest
    return _times_two_to(total + 1, exponent, ALL_OCTAVES)


@np.errstate(all="ignore")
def invert(matrices: Floats) -> tuple[Floats, Floats]:
    """Gauss-Jordan with no pivoting: the `(..., D, D)` inverses, and the `(..., D)` pivots.

    The pivots multiply to the determinant. It takes 1.5 D³ multiply-adds.
    """
    size = matrices.shape[-1]
    identity = np.broadcast_to(np.eye(size, dtype=np.float32), matrices.shape)
    table = np.concatenate([matrices, identity], axis=-1)
    pivots = []
    for p in range(size):  # each step drops the column that it has cleared
        pivots.append(table[..., p, 0])
        row = table[..., p, 1:] / pivots[-1][..., np.newaxis]
        table = table[..., 1:] - table[..., :1] * row[..., np.newaxis, :]
        table[..., p, :] = row
    return table, np.stack(pivots, axis=-1)


@np.errstate(all="ignore")
def cholesky(matrices: Floats) -> Floats:
    """The lower triangular `L` with `L Lᵀ` equal to each `(..., D, D)` positive definite matrix.

    It reads the lower triangle, and takes D³/6 multiply-adds and D roots.
    """
    lower, rest = np.zeros_like(matrices), matrices
    for p in range(matrices.shape[-1]):
        diagonal = root(rest[..., :1, 0])
        column = rest[..., 1:, 0] / diagonal
        lower[..., p:, p] = np.concatenate([diagonal, column], axis=-1)
        rest = rest[..., 1:, 1:] - column[..., np.newaxis] * column[..., np.newaxis, :]
    return lower


@np.errstate(all="ignore")
def solve_lower(lower: Floats, right: Floats) -> Floats:
    """The `X` with `lower X = right`, for `(..., D, D)` triangles and `(..., D, N)` right sides."""
    rows = []
    for p in range(lower.shape[-1]):
        rows.append(right[..., :1, :] / lower[..., p : p + 1, p : p + 1])
        right = right[..., 1:, :] - lower[..., p + 1 :, p : p + 1] * rows[-1]
    return np.concatenate(rows, axis=-2)


def _strides(total: int) -> list[int]:
    """Decreasing strides, from which a greedy choice makes any sum up to `total`."""
    return [(total + 1) // 2, *_strides(total // 2)] if total else []


def _reduced(x: Floats, base: int, low: float, high: float, most: int) -> tuple[Floats, Floats]:
    """`x / base**k` from `low` to `high`, and k. It stops short where k would pass ±`most`."""
    k = np.zeros_like(x)
    for stride in _strides(most):
        above = x > high * float(base) ** (stride - 1)
        x, k = np.where(above, x * float(base) ** -stride, x), np.where(above, k + stride, k)
    for stride in _strides(most):
        below = x < low * float(base) ** (1 - stride)
        x, k = np.where(below, x * float(base) ** stride, x), np.where(below, k - stride, k)
    return x, k


def _times_two_to(x: Floats, k: Floats, most: int) -> Floats:
    """`x * 2**k`, for whole k within ±`most`."""
    shrinks = k < 0
    left = np.where(shrinks, -k, k)
    for stride in _strides(most):
        factor = np.where(shrinks, np.float32(2.0**-stride), np.float32(2.0**stride))
        fits = left > stride - 1
        x, left = np.where(fits, x * factor, x), np.where(fits, left - stride, left)
    return x
