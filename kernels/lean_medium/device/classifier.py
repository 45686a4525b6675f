"""The four kernels. Each writes every word of its output, so nothing passes between draws."""

import triton
import triton.language as tl

from sutro_check.kernels.device import CLASSES
from sutro_check.kernels.lean_medium.device.features import features
from sutro_check.kernels.qda.device.numerics import from_lane, invert, log
from sutro_check.reference.lean_medium import params

BLOCK = tl.constexpr(params.BLOCK)
SIZE, TERMS, PRIOR = map(tl.constexpr, (params.SIZE, params.TERMS, params.PRIOR))


@triton.jit
def route(train_images, train_labels, slots, slot_count, THREADS: tl.constexpr):
    """Fill the `(blocks, 10, 16)` slots. Each looks for its row, so no two threads write one."""
    slot = tl.program_id(0) * THREADS + tl.arange(0, THREADS)
    first = tl.minimum(slot, slot_count - 1) // CLASSES * BLOCK
    row, filled = first, tl.zeros(slot.shape, tl.int1)
    for k in tl.static_range(BLOCK):
        mine = tl.load(train_labels + first + k) == slot % CLASSES
        row, filled = tl.where(mine, first + k, row), filled | mine
    z = features(train_images, row)
    for i in tl.static_range(SIZE):
        tl.store(slots + slot * SIZE + i, tl.where(filled, z[i], 0.0), mask=slot < slot_count)


@triton.jit
def accumulate(slots, sums, BLOCKS: tl.constexpr, THREADS: tl.constexpr):
    """Each class's `(16, 16)` sum of `z zᵀ`, in the order of the blocks."""
    entry = tl.program_id(0) * THREADS + tl.arange(0, THREADS)
    z = slots + entry // (SIZE * SIZE) * SIZE
    z_i, z_j = z + entry // SIZE % SIZE, z + entry % SIZE
    total = tl.zeros(entry.shape, tl.float32)
    # Unrolled, so that many loads are in flight while the additions wait for each other.
    for block in tl.range(BLOCKS, loop_unroll_factor=50):
        total += tl.load(z_i + block * (CLASSES * SIZE)) * tl.load(z_j + block * (CLASSES * SIZE))
    tl.store(sums + entry, total)


@triton.jit
def fit(sums, forms):
    """One of the nine forms. Every block works out class 0's cost, rather than wait for it."""
    form = tl.program_id(0)
    entry = tl.arange(0, SIZE * SIZE)
    i, j = entry // SIZE, entry % SIZE
    ratio = _cost(sums, i, j) - _cost(sums + (form + 1) * (SIZE * SIZE), i, j)
    tl.store(forms + form * TERMS + entry - i * (i + 1) // 2, ratio, mask=i <= j)


@triton.jit
def _cost(sums, i, j):
    """The entries `(i, j)` of a class's cost."""
    matrix = tl.load(sums + i * SIZE + j) + tl.where(i == j, PRIOR, 0.0)
    inverse, pivots = invert(tl.div_rn(matrix, tl.load(sums) + PRIOR), i, j, SIZE)
    logs = log(pivots)
    log_determinant = tl.zeros_like(logs)
    for step in range(SIZE):
        log_determinant += from_lane(logs, step)
    cost = tl.where(i == j, inverse, inverse + inverse)
    return tl.where(i + j == 0, cost + log_determinant, cost)


@triton.jit
def predict(test_images, forms, scores, labels, queries, THREADS: tl.constexpr):
    """The `(Q, 10)` scores and the labels."""
    query = tl.program_id(0) * THREADS + tl.arange(0, THREADS)
    live = query < queries
    z = features(test_images, tl.minimum(query, queries - 1))
    best, best_label = tl.zeros(query.shape, tl.float32), tl.zeros(query.shape, tl.int32)
    tl.store(scores + query * CLASSES, best, mask=live)
    for label in range(1, CLASSES):
        score = _evaluate(forms + (label - 1) * TERMS, z)
        tl.store(scores + query * CLASSES + label, score, mask=live)
        better = best < score
        best, best_label = tl.where(better, score, best), tl.where(better, label, best_label)
    tl.store(labels + query, best_label, mask=live)


@triton.jit
def _evaluate(form, z):
    """A packed form at `z`, by Horner's rule."""
    total = tl.load(form)
    row = form
    for i in tl.static_range(1, SIZE):
        row += SIZE - i  # so that row[j] is the coefficient (i, j)
        inner = tl.load(form + i)
        for j in tl.static_range(i, SIZE):
            inner += tl.load(row + j) * z[j]
        total += z[i] * inner
    return total
