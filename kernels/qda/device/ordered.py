"""QDA with the reference's bits: `fit` takes a block for each class, then `predict` scores.

The model is stored with the class as its last axis, so that `predict` reads it in whole lines.
"""

import triton
import triton.language as tl

from sutro_check.kernels.device import CLASSES, scaled
from sutro_check.kernels.qda.device.numerics import from_lane, invert, log

CLASS_LANES = tl.constexpr(16)
LANES = tl.constexpr(128)
"""The threads of a block of `fit`. Lane `i * D + j` holds entry `[i, j]` of each matrix."""
BURST = tl.constexpr(32)
"""Rows whose loads are in flight together."""


@triton.jit
def fit(images, labels, members, mean, upper, constant, rows, TILE: tl.constexpr, D: tl.constexpr):
    """`members` is scratch, `(10, TILE + BURST, D)`, and `TILE` is `rows` as a power of two."""
    label = tl.program_id(0)
    members += label * (TILE + BURST) * D
    count = _gather_members(members, images, labels, label, rows, TILE, D)
    tl.debug_barrier()

    lane = tl.arange(0, LANES)
    i, j = lane // D % D, lane % D
    mean_j, covariance = _moments(members, count, i, j, D)
    inverse, pivots = invert(covariance, i, j, D)
    # One pass takes all the logarithms: lanes 0 to D - 1 hold the pivots, and lane D the prior.
    logs = log(tl.where(lane < D, pivots, tl.div_rn(count.to(tl.float32), rows * 1.0)))
    total = tl.zeros([LANES], tl.float32)
    for p in tl.static_range(D):
        total += from_lane(logs, p)

    doubled = tl.where(i < j, 2.0 * inverse, tl.where(i == j, inverse, 0.0))
    tl.store(mean + lane * CLASSES + label, mean_j, lane < D)
    tl.store(upper + lane * CLASSES + label, doubled, lane < D * D)
    tl.store(constant + lane * 0 + label, logs - 0.5 * total, lane == D)


@triton.jit
def predict(
    images, mean, upper, constant, scores, labels, rows, TILE: tl.constexpr, D: tl.constexpr
):
    """Each block scores `TILE` queries, with a thread for each query and class."""
    query = tl.program_id(0) * TILE + tl.arange(0, TILE)
    label = tl.arange(0, CLASS_LANES)[None, :]
    is_query, is_class = query[:, None] < rows, label < CLASSES
    d = ()
    for i in tl.static_range(D):
        x = scaled(tl.load(images + query[:, None] * D + i, is_query))
        d += (x - tl.load(mean + i * CLASSES + label, is_class),)
    total = tl.zeros([TILE, CLASS_LANES], tl.float32)
    for i in tl.static_range(D):
        inner = tl.zeros([TILE, CLASS_LANES], tl.float32)
        for j in tl.static_range(i, D):
            inner += tl.load(upper + (i * D + j) * CLASSES + label, is_class) * d[j]
        total += d[i] * inner
    score = tl.load(constant + label, is_class) - 0.5 * total
    tl.store(scores + query[:, None] * CLASSES + label, score, is_query & is_class)

    # The reference starts from class 0 and compares with `<`. So a NaN wins in class 0, and loses
    # in any other.
    rank = tl.where(is_class & (score == score), score, tl.where(label == 0, 1, -1) * float("inf"))
    tl.store(labels + query, tl.argmax(rank, 1, tie_break_left=True), query < rows)


@triton.jit
def _gather_members(members, images, labels, label, rows, TILE: tl.constexpr, D: tl.constexpr):
    """Copy the class's rows to `members`, scaled and in order, and return how many there are.

    An ordered sum is a chain of adds, and this makes it a tenth as long. A burst of zero rows
    follows them, so that `_moments` needs no masks: adding +0.0 leaves a sum's bits as they are.
    """
    # This stops Triton from vectorising the load of the labels. That would give `row` another
    # layout than the stores have, and each store would be converted through shared memory.
    row = tl.max_contiguous(tl.arange(0, TILE), 1)
    mine = tl.load(labels + row, row < rows, -1) == label
    pixels = ()
    for i in tl.static_range(D):
        pixels += (tl.load(images + row * D + i, mine),)
    place = tl.cumsum(mine.to(tl.int32), 0) - 1
    for i in tl.static_range(D):
        tl.store(members + place * D + i, scaled(pixels[i]), mine)
    count = tl.sum(mine.to(tl.int32), 0)
    word = tl.arange(0, BURST * 16)
    tl.store(members + count * D + word, 0.0, word < BURST * D)
    return count


@triton.jit
def _moments(members, count, i, j, D: tl.constexpr):
    """`mean[j]` and `covariance[i, j]`. Each lane sums for both its means, to save a shuffle."""
    sum_i = tl.zeros([LANES], tl.float32)
    sum_j, products = sum_i, sum_i
    done = 0
    while done < count:
        column_i, column_j = members + done * D + i, members + done * D + j
        for row in tl.static_range(BURST):
            x_i, x_j = tl.load(column_i + row * D), tl.load(column_j + row * D)
            sum_i += x_i
            sum_j += x_j
            products += x_i * x_j
        done += BURST
    n = count.to(tl.float32)
    mean_j = tl.div_rn(sum_j, n)
    return mean_j, tl.div_rn(products, n) - tl.div_rn(sum_i, n) * mean_j
