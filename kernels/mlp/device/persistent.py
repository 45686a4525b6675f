"""The whole MLP in one block. Every tensor holds one value for each thread; `L` is a `Layout`.

A step has four phases. Only the second needs all the hidden units, so a step has two barriers for
the block. Between the other phases, each warp waits for itself alone.

    phase     each thread computes                then waits for
    hidden    h: one unit, a group of rows        the block
    output    d2: one row, two classes            the block
    back      d1: one unit, a group of rows       its warp
    update    its share of one unit's parameters  its warp

An ordered sum starts from +0.0, which matters only to the sign of a sum that is zero. The sums for
`h`, `d2` and `d1` skip that add. Such a sign reaches nothing but the signs of other zeros, and is
lost in the sums for gradients and for test scores, which do start from +0.0.
"""

import triton
import triton.language as tl

from sutro_check.kernels import shared
from sutro_check.kernels.device import CLASSES, scaled
from sutro_check.kernels.mlp import layout
from sutro_check.kernels.mlp.device import roles
from sutro_check.kernels.mlp.device.phases import predict_rows
from sutro_check.kernels.mlp.device.roles import SHARE

FEATURES = tl.constexpr(layout.FEATURES)


@triton.jit(do_not_specialize=["steps", "train_rows", "test_rows"])
def learn(
    train_images,
    train_labels,
    test_images,
    start_w1,
    start_b1,
    start_w2,
    start_b2,
    labels,
    scores,
    w1,
    b1,
    w2,
    b2,
    steps,
    train_rows,
    test_rows,
    step,
    L: tl.constexpr,
):
    thread = tl.arange(0, L.threads)
    base = shared.allocate(thread, L.words)
    _clear(base, thread, L)
    shared.sync_block()

    share = ()
    for k in tl.static_range(SHARE):
        place, exists = _parameter(start_w1, start_b1, start_w2, thread, k, L)
        share += (tl.load(place, exists, 0.0),)
    bias = tl.load(start_b2 + roles.index(thread, 0))
    _publish(base, thread, share, bias, L)
    pixels = _fetch(train_images, L.batch, thread, L)
    _store_pixels(base, L.next_x, thread, pixels, L)
    shared.sync_block()

    first = 0
    while steps > 0:
        # Global memory is read a phase before it is needed.
        targets = _targets(train_labels + first, thread, L)
        first = tl.where(first + L.batch == train_rows, 0, first + L.batch)
        next_pixels = _fetch(train_images + first * L.pixels, L.batch, thread, L)
        h = _hidden(base, thread, L)
        shared.sync_block()
        outputs = _scores(base, thread, False, L)
        _store_pixels(base, L.x, thread, pixels, L)
        _store_pixels(base, L.next_x, thread, next_pixels, L)
        _store_d2(base, thread, outputs, targets, L)
        shared.sync_block()
        _back(base, thread, h, L)
        shared.sync_warp()
        share, bias = _update(base, thread, share, bias, step, L)
        _publish(base, thread, share, bias, L)
        shared.sync_warp()
        pixels = next_pixels
        steps -= 1

    for k in tl.static_range(SHARE):
        place, exists = _parameter(w1, b1, w2, thread, k, L)
        tl.store(place, share[k], exists)
    tl.store(b2 + roles.index(thread, 0), bias, roles.owns_b2(thread))

    while test_rows > 0:
        _predict(base, thread, test_images, scores, labels, tl.minimum(test_rows, L.batch), L)
        test_images += L.batch * L.pixels
        scores += L.batch * CLASSES
        labels += L.batch
        test_rows -= L.batch


@triton.jit
def _clear(base, thread, L: tl.constexpr):
    """Fills shared memory with zeros, and with ones for the feature that `b1` is the weight of."""
    ones: tl.constexpr = L.x + L.pixels * L.line
    for first in tl.static_range(0, L.words, L.threads):
        word = first + thread
        value = tl.where((word >= ones) & (word < ones + L.line), 1.0, 0.0)
        shared.store(shared.at(base, thread), first, value, word < L.words)


@triton.jit
def _parameter(w1, b1, w2, thread, K: tl.constexpr, L: tl.constexpr):
    """Where the Kth parameter of the thread's share is in global memory, and whether it exists."""
    unit, index, in_w2 = roles.unit(thread), roles.index(thread, K), roles.layer(thread) == 1
    first_layer = tl.where(index < L.pixels, w1 + index * L.width + unit, b1 + unit)
    place = tl.where(in_w2, w2 + unit * CLASSES + index, first_layer)
    return place, (unit < L.width) & (in_w2 | (index <= L.pixels))


@triton.jit
def _publish(base, thread, share, bias, L: tl.constexpr):
    for k in tl.static_range(SHARE):
        vector = roles.layer(thread) * FEATURES + roles.index(thread, k)
        shared.store(shared.at(base, vector * L.vector + roles.unit(thread)), L.weights, share[k])
    shared.store(shared.at(base, roles.index(thread, 0)), L.b2, bias, roles.owns_b2(thread))


@triton.jit
def _fetch(images, rows, thread, L: tl.constexpr):
    """The thread's part of a batch of images. Past `rows` of them, the last pixel repeats."""
    pixels = ()
    for first in tl.static_range(0, L.batch * L.pixels, L.threads):
        pixels += (tl.load(images + tl.minimum(first + thread, rows * L.pixels - 1)),)
    return pixels


@triton.jit
def _store_pixels(base, LINES: tl.constexpr, thread, pixels, L: tl.constexpr):
    for part in tl.static_range(len(pixels)):
        word = part * L.threads + thread
        place = shared.at(base, word % L.pixels * L.line + roles.slot(word // L.pixels, L))
        shared.store(place, LINES, scaled(pixels[part]), word < L.batch * L.pixels)


@triton.jit
def _unit_weights(base, thread, FIRST: tl.constexpr, COUNT: tl.constexpr, L: tl.constexpr):
    place = shared.at(base, roles.unit(thread))
    weights = ()
    for vector in tl.static_range(FIRST, FIRST + COUNT):
        weights += (shared.load(place, L.weights + vector * L.vector),)
    return weights


@triton.jit
def _combine(base, LINES: tl.constexpr, COUNT: tl.constexpr, thread, weights, L: tl.constexpr):
    """For each row of the thread's group, the sum over COUNT lines of its word times a weight."""
    place = shared.at(base, roles.group(thread) * L.group)
    lines, totals = (), ()
    for k in tl.static_range(COUNT):
        lines += (shared.load_run(place, LINES + k * L.line, L.group_rows),)
    for row in tl.static_range(L.group_rows):
        total = lines[0][row] * weights[0]
        for k in tl.static_range(1, COUNT):
            total += lines[k][row] * weights[k]
        totals += (total,)
    return totals


@triton.jit
def _hidden(base, thread, L: tl.constexpr):
    weights = _unit_weights(base, thread, 0, L.pixels + 1, L)
    totals = _combine(base, L.next_x, L.pixels, thread, weights, L)
    place = shared.at(base, roles.group(thread) * L.group_rows * L.vector + roles.unit(thread))
    h = ()
    for row in tl.static_range(L.group_rows):
        z = totals[row] + weights[L.pixels]
        h += (tl.where(z > 0, z, 0.0),)
        shared.store(place, L.h_vectors + row * L.vector, h[row])
    return h


@triton.jit
def _scores(base, thread, FROM_ZERO: tl.constexpr, L: tl.constexpr):
    """Two scores for each `roles.cell` of the thread. It has only one unless the batch is large."""
    w2: tl.constexpr = L.weights + FEATURES * L.vector
    pairs = ()
    for first_row in tl.static_range(0, L.batch, L.threads // SHARE):
        row, low, _ = roles.cell(thread, first_row, L)
        h = shared.load_run(shared.at(base, row * L.vector), L.h_vectors, L.width)
        pair = ()
        for skip in tl.static_range(0, CLASSES, SHARE):
            w = shared.load_run(shared.at(base, low * L.vector), w2 + skip * L.vector, L.width)
            total = h[0] * w[0]
            if FROM_ZERO:
                total += 0.0
            for unit in tl.static_range(1, L.width):
                total += h[unit] * w[unit]
            pair += (total + shared.load(shared.at(base, low), L.b2 + skip),)
        pairs += (pair,)
    return pairs


@triton.jit
def _targets(labels, thread, L: tl.constexpr):
    pairs = ()
    for first_row in tl.static_range(0, L.batch, L.threads // SHARE):
        row, low, _ = roles.cell(thread, first_row, L)
        label = tl.load(labels + row).to(tl.int32)
        pairs += ((tl.where(label == low, 1.0, 0.0), tl.where(label == low + SHARE, 1.0, 0.0)),)
    return pairs


@triton.jit
def _store_d2(base, thread, scores, targets, L: tl.constexpr):
    for part in tl.static_range(len(scores)):
        row, low, counts = roles.cell(thread, part * (L.threads // SHARE), L)
        place = shared.at(base, low * L.line + roles.slot(row, L))
        for half in tl.static_range(2):
            d2 = scores[part][half] - targets[part][half]
            shared.store(place, L.d2 + half * SHARE * L.line, d2, counts)


@triton.jit
def _back(base, thread, h, L: tl.constexpr):
    """Lay `h` and `d1` out in lines, for the update."""
    weights = _unit_weights(base, thread, FEATURES, CLASSES, L)
    totals = _combine(base, L.d2, CLASSES, thread, weights, L)
    d1 = ()
    for row in tl.static_range(L.group_rows):
        d1 += (tl.where(h[row] > 0, totals[row], 0.0),)
    _store_group(base, L.h, thread, h, L)
    _store_group(base, L.d1, thread, d1, L)


@triton.jit
def _store_group(base, LINES: tl.constexpr, thread, rows, L: tl.constexpr):
    place = shared.at(base, roles.unit_line(thread) * L.line + roles.group(thread) * L.group)
    rows += (rows[0], rows[0], rows[0])  # any value will do for padding
    for i in tl.static_range(0, L.group_rows, 4):
        shared.store_four(place, LINES + i, rows[i], rows[i + 1], rows[i + 2], rows[i + 3])


@triton.jit
def _update(base, thread, share, bias, step, L: tl.constexpr):
    """One SGD step on the thread's share of the parameters, and on its `b2`.

    A gradient sums the unit's `d1` times a feature, or the unit's `h` times a class's `d2`.
    """
    in_w2 = roles.layer(thread) == 1
    of_unit = _batch(base, tl.where(in_w2, L.h, L.d1) + roles.unit_line(thread) * L.line, L)
    zero = tl.zeros([L.threads], tl.float32)
    updated = ()
    for k in tl.static_range(SHARE):
        other = _batch(base, tl.where(in_w2, L.d2, L.x) + roles.index(thread, k) * L.line, L)
        gradient = zero
        for row in tl.static_range(L.batch):
            gradient += of_unit[row] * other[row]
        updated += (share[k] - step * gradient,)
        if k == 0:
            gradient = zero
            for row in tl.static_range(L.batch):
                gradient += other[row]
            bias -= step * gradient
    return updated, bias


@triton.jit
def _batch(base, line, L: tl.constexpr):
    """Every row of one line, in order."""
    place = shared.at(base, line)
    rows = ()
    for first in tl.static_range(0, L.batch, L.group_rows):
        rows += shared.load_run(
            place, first // L.group_rows * L.group, min(L.group_rows, L.batch - first)
        )
    return rows


@triton.jit
def _predict(base, thread, images, scores, labels, rows, L: tl.constexpr):
    """Stores the scores and labels of `rows` images, which are at most a batch."""
    _store_pixels(base, L.next_x, thread, _fetch(images, rows, thread, L), L)
    shared.sync_block()
    _hidden(base, thread, L)
    shared.sync_block()
    pairs = _scores(base, thread, True, L)
    for part in tl.static_range(len(pairs)):
        row, low, counts = roles.cell(thread, part * (L.threads // SHARE), L)
        for half in tl.static_range(2):
            place = scores + row * CLASSES + low + half * SHARE
            tl.store(place, pairs[part][half], counts & (row < rows))
    shared.sync_block()
    predict_rows(scores, labels, thread, thread < rows)
