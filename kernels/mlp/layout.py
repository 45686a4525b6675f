"""Where the persistent kernel keeps things in shared memory. Everything counts float32 words.

A warp owns 8 hidden units and has 4 threads for each. Those four split a batch's rows into
*groups*, and the unit's 20 parameters into *shares* of 5.

An array is made of vectors or of lines. A *vector* has a word for each hidden unit. A *line* has a
word for each row of the batch, and each group in it starts at a multiple of 4, so that a thread
reads four rows at once. Both are an odd multiple of 4 long, which puts neighbours in other banks.
"""

import itertools
from dataclasses import dataclass

from triton import cdiv, next_power_of_2
from triton.language import constexpr

from sutro_check.kernels.plan import WARP
from sutro_check.tiers import CLASSES

GROUPS = 4
SHARE = 5
FEATURES = 2 * SHARE
"""The pixels, then a 1 whose weight is `b1`, then zeros."""


@dataclass(frozen=True)
class Layout:
    """The sizes and offsets. It has no properties, because Triton keys its cache on the `repr`."""

    pixels: constexpr
    width: constexpr
    batch: constexpr
    threads: constexpr
    group_rows: constexpr
    """Rows in a group. Padding rows and units are computed too, but never enter a sum."""

    # Lengths.
    group: constexpr
    line: constexpr
    vector: constexpr

    # Where each array starts.
    weights: constexpr
    """A vector for each feature, of `w1` and `b1`; then one for each class, of `w2`."""
    b2: constexpr
    h_vectors: constexpr
    """A vector for each row."""
    next_x: constexpr
    """A line for each pixel, of the batch that goes forward next."""
    x: constexpr
    """A line for each feature, of the batch whose gradient is being summed."""
    d2: constexpr
    """A line for each class."""
    h: constexpr
    """A line for each unit, which only its own warp uses."""
    d1: constexpr
    """As `h`."""

    words: constexpr


def layout(pixels: int, width: int, batch: int) -> Layout:
    units = max(WARP, next_power_of_2(width))
    group_rows = cdiv(batch, GROUPS)
    group = 4 * cdiv(group_rows, 4)
    line, vector = GROUPS * group + 4, units + 4
    sizes = {
        "weights": (FEATURES + CLASSES) * vector,
        "b2": 4 * cdiv(CLASSES, 4),
        "h_vectors": GROUPS * group_rows * vector,
        "next_x": pixels * line,
        "x": FEATURES * line,
        "d2": CLASSES * line,
        "h": units * line,
        "d1": units * line,
    }
    shape = (pixels, width, batch, GROUPS * units, group_rows, group, line, vector)
    starts = map(constexpr, itertools.accumulate(sizes.values(), initial=0))
    return Layout(*map(constexpr, shape), **dict(zip([*sizes, "words"], starts, strict=True)))
