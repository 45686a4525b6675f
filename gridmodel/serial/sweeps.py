"""Lists the words that an operand visits as its loops run: how often, and when first.

The operand `x[10 * i + j]`, with 3 passes of `i` and 4 of `j`, has two *axes*, one for each loop
that moves it. Together they are its *sweep*. The sweep's *footprint* is the distinct words that it
visits, here 0-3, 10-13 and 20-23. Loops may also overlap: `x[i + j]` visits word 2 three times.

A footprint may have hundreds of millions of words, so it is never built whole. The axes with the
smallest strides make a *pattern* that fits in a cache, and the other axes give the places at which
that pattern repeats. The work grows with the distinct words, and not with the number of passes.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from sutro_check.base.arrays import Array, Ints

_BLOCK_WORDS = 2**16
"""The most words in a pattern, and about as many as a block has."""
_OVERLAP_WORDS = 2**23
"""The most words in a pattern if the loops overlap a lot. Revisits are merged only inside one."""
_OVERLAP_VISITS = 64
"""Loops overlap a lot if they visit each word more than this many times, on average."""
_MERGE_EFFORT = 32
"""Merging one loop's revisits takes about as long as listing the words this many times."""
_AXIS_EFFORT = 2_000
"""NumPy's fixed cost for each axis, however short, counted in words listed."""


class Axis(NamedTuple):
    """A loop that moves an operand."""

    stride: int
    """How many words one pass moves the operand."""
    passes: int
    period: int
    """How many instructions one pass executes."""
    depth: int
    """1 for a top-level loop, 2 for a loop inside that, and so on."""

    @property
    def reach(self) -> int:
        """How far the last pass is from the first. It is negative if the loop moves downward."""
        return self.stride * (self.passes - 1)


Sweep: TypeAlias = tuple[Axis, ...]
"""The axes of one operand. There are none if it stays on one word."""


class Footprint(NamedTuple):
    """The distinct words that some axes visit. Each array has an entry for each word."""

    offsets: Ints
    """The word's distance from the one that the operand visits first."""
    visits: Ints
    delays: Ints
    """How many instructions run between the operand's first execution and its first visit."""


class Block(NamedTuple):
    """A matrix of visits: a row for each copy of the pattern, and a column for each word."""

    owners: Ints
    """For each row, which of the operands given to `blocks` it belongs to."""
    rows: Footprint
    """Where and when each copy starts, and how often it is visited. These offsets are addresses."""
    pattern: Footprint

    @property
    def addresses(self) -> Ints:
        return self.rows.offsets[:, np.newaxis] + self.pattern.offsets

    def countdown(self, starts: Array) -> Array:
        """The time of each first visit, as the number of instructions that are then left to run.

        `starts` is that number at each operand's first execution. `ProgramTable.countdown` says why
        time counts down.
        """
        rows = (starts[self.owners] - self.rows.delays).astype(starts.dtype)
        times: Array = rows[:, np.newaxis] - self.pattern.delays.astype(starts.dtype, copy=False)
        return times


class _Part(NamedTuple):
    """Some of a sweep's visits: a pattern and the axes that repeat it, from a later start."""

    pattern: list[Axis]
    repeats: list[Axis]
    offset: int = 0
    delay: int = 0


def executions(sweep: Sequence[Axis]) -> int:
    """How many visits the sweep makes, counting every revisit."""
    return math.prod(axis.passes for axis in sweep)


def extent(sweep: Sequence[Axis]) -> tuple[int, int]:
    """The lowest and the highest offset that the sweep visits."""
    return sum(min(axis.reach, 0) for axis in sweep), sum(max(axis.reach, 0) for axis in sweep)


def blocks(sweep: Sweep, addresses: Ints) -> Iterator[Block]:
    """Every visit of operands that share a sweep and start at these addresses.

    A word may come up in several rows, so callers add up its visits and keep its earliest time.
    """
    for part in _parts(sweep):
        pattern, copies = _footprint(part.pattern), _footprint(part.repeats)
        rows = addresses.size * copies.offsets.size
        rows_in_block = max(1, _BLOCK_WORDS // pattern.offsets.size)
        for first in range(0, rows, rows_in_block):
            numbers = np.arange(first, min(first + rows_in_block, rows))
            owners, copy = np.divmod(numbers, copies.offsets.size)
            starts = addresses[owners] + copies.offsets[copy] + part.offset
            delays = copies.delays[copy] + part.delay
            yield Block(owners, Footprint(starts, copies.visits[copy], delays), pattern)


def effort(sweep: Sweep, addresses: int) -> int:
    """A bound on the work that `blocks` does for so many addresses, counted in words listed."""
    total = _AXIS_EFFORT * (1 + len(sweep))
    for part in _parts(sweep):
        total += addresses * _most_words(part.pattern) * _most_words(part.repeats)
        for axes in (part.pattern, part.repeats):
            if executions(axes) > _most_words(axes):
                total += _MERGE_EFFORT * len(axes) * _most_words(axes)
    return total


def _most_words(axes: Sequence[Axis]) -> int:
    """A bound on a footprint's size: its offsets differ by multiples of the strides' gcd."""
    span = sum(abs(axis.reach) for axis in axes)
    spacing = math.gcd(*(axis.stride for axis in axes if axis.passes > 1)) or 1
    return min(executions(axes), span // spacing + 1)


def _parts(sweep: Sweep) -> list[_Part]:
    """Divides the axes between a pattern that is small enough and its repeats."""
    axes = sorted(sweep, key=lambda axis: (abs(axis.stride), axis.passes))
    words = _most_words(axes)
    limit = _OVERLAP_WORDS if executions(axes) > _OVERLAP_VISITS * words else _BLOCK_WORDS
    if words <= limit:
        return [_Part(axes, [])]

    # The first axis that doesn't fit is cut into stretches of passes that do.
    cut = next(n for n in range(len(axes)) if _most_words(axes[: n + 1]) > limit)
    inner, axis, outer = axes[:cut], axes[cut], axes[cut + 1 :]
    length = axis.passes
    while _most_words([*inner, axis._replace(passes=length)]) > limit:
        length //= 2
    count, left_over = divmod(axis.passes, length)
    stretches = Axis(axis.stride * length, count, axis.period * length, axis.depth)
    parts = [_Part([*inner, axis._replace(passes=length)], [stretches, *outer])]
    if left_over:
        last = [*inner, axis._replace(passes=left_over)]
        parts.append(_Part(last, outer, count * stretches.stride, count * stretches.period))
    return parts


def _footprint(axes: Sequence[Axis]) -> Footprint:
    """Starts from one word, and repeats all that it has so far along each axis in turn."""
    result = Footprint(np.zeros(1, np.int64), np.ones(1, np.int64), np.zeros(1, np.int64))
    span = 0
    for axis in axes:
        repeat = _side_by_side if abs(axis.stride) > span else _overlapping
        result = repeat(result, axis)
        span += abs(axis.reach)
    return result


def _side_by_side(one_pass: Footprint, axis: Axis) -> Footprint:
    """The footprint of a loop whose passes share no word."""
    passes = np.arange(axis.passes)[:, np.newaxis]
    return Footprint(
        (passes * axis.stride + one_pass.offsets).ravel(),
        np.tile(one_pass.visits, axis.passes),
        (passes * axis.period + one_pass.delays).ravel(),
    )


def _overlapping(one_pass: Footprint, axis: Axis) -> Footprint:
    """The footprint of any loop. It merges two halves, so 10,000 passes take only 13 merges."""
    if axis.passes == 1:
        return one_pass
    half = _overlapping(one_pass, axis._replace(passes=axis.passes // 2))
    pieces = [(half, 0), (half, axis.passes // 2)]  # each with the pass at which it starts
    if axis.passes % 2:
        pieces.append((one_pass, axis.passes - 1))
    offsets = np.concatenate([piece.offsets + at * axis.stride for piece, at in pieces])
    visits = np.concatenate([piece.visits for piece, _ in pieces])
    delays = np.concatenate([piece.delays + at * axis.period for piece, at in pieces])

    # Sorting brings each word's entries together.
    order = np.argsort(offsets, kind="stable")
    offsets = offsets[order]
    firsts = np.flatnonzero(np.diff(offsets, prepend=offsets[0] - 1))
    return Footprint(
        offsets[firsts],
        np.add.reduceat(visits[order], firsts),
        np.minimum.reduceat(delays[order], firsts),
    )
