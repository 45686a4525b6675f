"""The routines that Gaussian learners share, in Triton, with the reference's bits."""

import triton
import triton.language as tl

from sutro_check.reference.numerics import LN_2, LOG_HIGH, LOG_LOW, LOG_POWERS
from sutro_check.reference.qda import params

_LN_2 = tl.constexpr(LN_2)
_LOG_LOW, _LOG_HIGH = tl.constexpr(LOG_LOW), tl.constexpr(LOG_HIGH)
_LOG_LAST_POWER = tl.constexpr(LOG_POWERS[-1])
_LOG_STEPS = tl.constexpr(params.LOG_STEPS)
_LOG_STRIDES = tl.constexpr(params.LOG_STEPS.bit_length())


@triton.jit
def from_lane(values, lane):
    """`values[lane]`, in every lane. `lane` is one index, or one for each lane."""
    return tl.gather(values, lane + tl.zeros(values.shape, tl.int32), 0)


@triton.jit
def invert(matrix, i, j, D: tl.constexpr):
    """Gauss-Jordan beside an identity matrix, where lane `i * D + j` holds entry `[i, j]`.

    Returns each lane's entry of the inverse, and its pivot `j`.
    """
    inverse = tl.where(i == j, 1.0, 0.0)
    pivots = tl.zeros_like(matrix)
    for p in range(D):
        pivot, factor = from_lane(matrix, p * D + p), from_lane(matrix, i * D + p)
        left, right = from_lane(matrix, p * D + j), from_lane(inverse, p * D + j)
        left, right = tl.div_rn(left, pivot), tl.div_rn(right, pivot)
        matrix = tl.where(i == p, left, matrix - factor * left)
        inverse = tl.where(i == p, right, inverse - factor * right)
        pivots = tl.where(j == p, pivot, pivots)
    return inverse, pivots


@triton.jit
def log(v):
    """`reference.qda.plain.log` of each element. Halving is exact, so it takes several at once."""
    k = tl.zeros_like(v)
    # Subsets of the strides 20, 10, 5, 3, 1 and 1 add up to every number of steps from 0 to 40.
    for stride in tl.static_range(_LOG_STRIDES):
        v, k = _toward_one(v, k, ((_LOG_STEPS >> stride) + 1) // 2)
    z = tl.div_rn(v - 1.0, v + 1.0)
    term, total = z, z
    for power in tl.static_range(3, _LOG_LAST_POWER + 1, 2):
        term *= z * z
        total += tl.div_rn(term, power * 1.0)
    return k * _LN_2 + 2.0 * total


@triton.jit
def _toward_one(v, k, STEPS: tl.constexpr):
    """Halve or double `STEPS` times, wherever the reference would take that many steps or more."""
    FACTOR: tl.constexpr = 2.0**STEPS
    halve, double = v > _LOG_HIGH * FACTOR / 2, v < _LOG_LOW / FACTOR * 2
    v *= tl.where(halve, 1 / FACTOR, tl.where(double, FACTOR, 1.0))
    return v, k + tl.where(halve, STEPS, tl.where(double, -STEPS, 0))
