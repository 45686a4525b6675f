"""One kernel for each phase of a step. They work on global memory, and on any shape."""

import triton
import triton.language as tl

from sutro_check.kernels.device import CLASSES, scaled

BLOCK = tl.constexpr(128)
"""How many elements of its result a block computes, one for each thread."""


@triton.jit
def _elements(rows, COLUMNS: tl.constexpr):
    """This block's elements of a row-major result: index, row, column, and whether it exists."""
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    row = index // COLUMNS
    return index, row, index % COLUMNS, row < rows


@triton.jit
def _dot(a, A_STRIDE: tl.constexpr, b, B_STRIDE: tl.constexpr, TERMS: tl.constexpr, live):
    """An ordered sum of products. It is unrolled, so that the loads overlap."""
    total = tl.zeros([BLOCK], tl.float32)
    for _ in tl.range(TERMS, loop_unroll_factor=min(TERMS, 32)):
        total += tl.load(a, live) * tl.load(b, live)
        a += A_STRIDE
        b += B_STRIDE
    return total


@triton.jit
def copy(source, target, words):
    index, _, _, live = _elements(words, 1)
    tl.store(target + index, tl.load(source + index, live), live)


@triton.jit
def scale(images, x, words):
    index, _, _, live = _elements(words, 1)
    tl.store(x + index, scaled(tl.load(images + index, live)), live)


@triton.jit(do_not_specialize=["first"])
def hidden(x, w1, b1, h, first, rows, PIXELS: tl.constexpr, WIDTH: tl.constexpr):
    """`h` for the rows of `x` from `first` on."""
    index, row, unit, live = _elements(rows, WIDTH)
    z = _dot(x + (first + row) * PIXELS, 1, w1 + unit, WIDTH, PIXELS, live) + tl.load(b1 + unit)
    tl.store(h + index, tl.where(z > 0, z, 0.0), live)


@triton.jit
def _score(h, w2, b2, row, label, live, WIDTH: tl.constexpr):
    return _dot(h + row * WIDTH, 1, w2 + label, CLASSES, WIDTH, live) + tl.load(b2 + label)


@triton.jit(do_not_specialize=["first"])
def output_error(h, w2, b2, labels, d2, first, rows, WIDTH: tl.constexpr):
    index, row, label, live = _elements(rows, CLASSES)
    target = tl.where(tl.load(labels + first + row, live) == label, 1.0, 0.0)
    tl.store(d2 + index, _score(h, w2, b2, row, label, live, WIDTH) - target, live)


@triton.jit
def hidden_error(h, w2, d2, d1, rows, WIDTH: tl.constexpr):
    index, row, unit, live = _elements(rows, WIDTH)
    error = _dot(d2 + row * CLASSES, 1, w2 + unit * CLASSES, 1, CLASSES, live)
    tl.store(d1 + index, tl.where(tl.load(h + index, live) > 0, error, 0.0), live)


@triton.jit(do_not_specialize=["first"])
def update(
    x,
    h,
    d1,
    d2,
    w1,
    b1,
    w2,
    b2,
    step,
    first,
    BATCH: tl.constexpr,
    PIXELS: tl.constexpr,
    WIDTH: tl.constexpr,
):
    """Both layers in one launch: the grid's second axis picks one."""
    if tl.program_id(1) == 0:
        _update_layer(x + first * PIXELS, d1, w1, b1, step, BATCH, PIXELS, WIDTH)
    else:
        _update_layer(h, d2, w2, b2, step, BATCH, WIDTH, CLASSES)


@triton.jit
def _update_layer(
    inputs, errors, w, b, step, BATCH: tl.constexpr, INPUTS: tl.constexpr, OUTPUTS: tl.constexpr
):
    """One SGD step on a layer. The bias is treated as one more row of weights, whose input is 1."""
    index, row, column, live = _elements(INPUTS + 1, OUTPUTS)
    is_weight = row < INPUTS
    inputs += row
    errors += column
    gradient = tl.zeros([BLOCK], tl.float32)
    for _ in tl.range(BATCH, loop_unroll_factor=min(BATCH, 32)):
        gradient += tl.load(inputs, is_weight, 1.0) * tl.load(errors, live)
        inputs += INPUTS
        errors += OUTPUTS
    place = tl.where(is_weight, w + index, b + column)
    tl.store(place, tl.load(place, live) - step * gradient, live)


@triton.jit(do_not_specialize=["first"])
def score(h, w2, b2, scores, first, rows, WIDTH: tl.constexpr):
    index, row, label, live = _elements(rows, CLASSES)
    tl.store(scores + first * CLASSES + index, _score(h, w2, b2, row, label, live, WIDTH), live)


@triton.jit
def predict(scores, labels, rows):
    index, _, _, live = _elements(rows, 1)
    predict_rows(scores, labels, index, live)


@triton.jit
def predict_rows(scores, labels, row, live):
    """Stores each row's best class. Ties go to the first, and a later NaN never wins."""
    best = tl.load(scores + row * CLASSES, live)
    winner = tl.zeros(best.shape, tl.int32)
    for label in tl.static_range(1, CLASSES):
        rival = tl.load(scores + row * CLASSES + label, live)
        better = best < rival
        best, winner = tl.where(better, rival, best), tl.where(better, label, winner)
    tl.store(labels + row, winner, live)
