"""Fast QDA in one launch, with no block waiting for another.

The whole fit is shorter than a second launch would be. So every block fits all ten classes for
itself, and then scores its own few queries.

Write z for an image's nine features followed by a 1. Then `z[i] * z[j]` over the 55 pairs with
`j <= i`, summed over a class's rows, is all that QDA needs: the products, the sums and the count.
"""

import triton
import triton.language as tl

from sutro_check.reference.qda import params

D = tl.constexpr(9)
WIDE = tl.constexpr(16)
"""The entries of z, and the classes, padded for the tensor cores."""
PAIRS = tl.constexpr(64)
"""The 55 pairs, padded likewise."""
QUERIES = tl.constexpr(16)
"""Queries for each block. The small tier then takes 63 blocks, which an A100 runs all at once."""

_HALF = tl.constexpr(params.FAST_FIT_ROWS // 2)
_VARIANCE_FLOOR = tl.constexpr(params.FAST_VARIANCE_FLOOR)


@triton.jit
def learn(train_images, train_labels, test_images, pickers, sums, labels, test_rows):
    """`sums` is scratch, `(blocks, PAIRS, WIDE)`. `_class_sums` describes `pickers`."""
    query = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)
    is_query = query < test_rows
    features = ()  # asked for first, so that they arrive during the fit
    for i in tl.static_range(D):
        features += (tl.sqrt(tl.load(test_images + query[:, None] * D + i, is_query[:, None])),)

    class_sums = _class_sums(train_images, train_labels, pickers)
    # The tensor cores leave the sums spread over the block, and each thread needs a whole class's.
    sums += tl.program_id(0) * PAIRS * WIDE + tl.arange(0, WIDE)[None, :]
    tl.store(sums + tl.arange(0, PAIRS)[:, None] * WIDE, class_sums)
    tl.debug_barrier()

    score = _score(sums, features)
    score = tl.where(score == score, score, -float("inf"))  # a class with no rows, or padding
    tl.store(labels + query, tl.argmax(score, 1, tie_break_left=True), is_query)


@triton.jit
def _class_sums(images, labels, pickers):
    """`(PAIRS, WIDE)`: each pair's product, summed over each class's rows, on the tensor cores.

    `pickers` is two `(PAIRS, WIDE)` one-hot matrices. Multiplying z by them lays out each pair's
    first and second factor in the very registers that the next product reads.
    """
    entry = tl.arange(0, PAIRS)[:, None] * WIDE + tl.arange(0, WIDE)[None, :]
    first, second = tl.load(pickers + entry), tl.load(pickers + PAIRS * WIDE + entry)
    # In halves, as all the rows at once would not fit in an H100's registers.
    halves = _rows(images, labels, 0), _rows(images, labels, _HALF)
    sums = tl.zeros([PAIRS, WIDE], tl.float32)
    for half in tl.static_range(2):
        z, member = halves[half]
        products = tl.dot(first, z, out_dtype=tl.float16) * tl.dot(second, z, out_dtype=tl.float16)
        sums = tl.dot(products, member, sums)
    return sums


@triton.jit
def _rows(images, labels, start):
    """For half of the rows, in float16: z as columns, and one-hot labels as rows."""
    row, lane = tl.arange(0, _HALF) + start, tl.arange(0, WIDE)
    is_pixel = lane[:, None] < D
    pixels = tl.load(images + row[None, :] * D + lane[:, None], is_pixel)
    # The 1 comes from `where`, after the square root. With `tl.load(other=1)`, Triton would repeat
    # every square root in all four warps.
    z = tl.where(is_pixel, tl.sqrt(pixels).to(tl.float16), 1.0)
    member = tl.load(labels + row[:, None]).to(tl.int32) == lane[None, :]
    return z, member.to(tl.float16)


@triton.jit
def _score(sums, features):
    """`(QUERIES, WIDE)` log-likelihoods, each in one thread's registers from end to end.

    With `covariance = L @ L.T` and `L @ w = features - mean`, the score is
    `log(count / det(L)) - w @ w / 2`. Each row of L gives the next entry of w.
    """
    count = _sum(sums, D, D)
    share = 1.0 / count
    mean = ()
    for i in tl.static_range(D):
        mean += (_sum(sums, D, i) * share,)

    lower, scale, w = (), (), ()  # L below its diagonal, one over its diagonal, and w
    weight, distance = count, tl.zeros([QUERIES, WIDE], tl.float32)
    for i in tl.static_range(D):
        row = ()
        for j in tl.static_range(i):
            covariance = _sum(sums, i, j) * share - mean[i] * mean[j]
            row += (_less_dot(covariance, row, lower[j]) * scale[j],)
        variance = _less_dot(_sum(sums, i, i) * share - mean[i] * mean[i], row, row)
        # Only rounding can make it negative.
        scale += (tl.rsqrt(tl.maximum(variance, 0.0) + _VARIANCE_FLOOR),)
        lower += (row,)
        w += (_less_dot(features[i] - mean[i], row, w) * scale[i],)
        weight *= scale[i]
        distance += w[i] * w[i]
    return tl.log(weight) - 0.5 * distance


@triton.jit
def _sum(sums, i, j):
    """Each class's sum of `z[i] * z[j]`."""
    return tl.load(sums + (i * (i + 1) // 2 + j) * WIDE)


@triton.jit
def _less_dot(value, left, right):
    for k in tl.static_range(len(left)):
        value -= left[k] * right[k]
    return value
