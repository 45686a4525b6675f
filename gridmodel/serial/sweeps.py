"""The words that an operand visits as its loops run: how often, and when first.

The work is in proportion to the distinct words, whatever the number of passes, and it comes in
blocks that fit a cache.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sutro_check.base.arrays import Array, Ints

_BLOCK_WORDS = 2**16
_OVERLAP_WORDS = 2**23
"""A larger block for loops that revisit words: only inside a block are revisits merged."""
_MERGE_EFFORT = 32
"""Merging one loop's revisits takes about as long as listing the words this many times."""
_AXIS_EFFORT = 2_000
"""NumPy's fixed cost for each loop of a sweep, however short."""
_WIDE_EFFORT = 100
"""Python's integers in place of int64. The factor also keeps their memory within reason."""


class Axis(NamedTuple):
    """One loop, as an operand sees it."""

    stride: int
    passes: int
    period: int
    """The instructions that one pass executes."""
    depth: int


Sweep: TypeAlias = tuple[Axis, ...]
"""The loops that move an operand. It is empty for an operand that stays on one word."""


class Footprint(NamedTuple):
    """Distinct words, relative to the address and the time of an operand's first execution."""

    offsets: Ints
    visits: Array
    delays: Array
    """Until the first visit."""


class Block(NamedTuple):
    """`core`, laid down at several places: a row for each."""

    owners: Ints
    """Which of the given addresses each row belongs to."""
    rows: Footprint
    """With offsets that are absolute addresses."""
    core: Footprint

    @property
    def addresses(self) -> Ints:
        return self.rows.offsets[:, np.newaxis] + self.core.offsets

    def countdown(self, starts: Array) -> Array:
        """At the first visit to each address, given its value at each operand's first execution."""
        rows = (starts[self.owners] - self.rows.delays).astype(starts.dtype)
        times: Array = rows[:, np.newaxis] - self.core.delays.astype(starts.dtype, copy=False)
        return times


def exact_type(largest: int) -> Any:
    """The dtype that holds numbers this large: Python's own integers, where int64 would not."""
    return np.int64 if largest < 2**62 else object


def executions(sweep: Sequence[Axis]) -> int:
    return math.prod(axis.passes for axis in sweep)


def visit_type(sweep: Sweep) -> Any:
    """Leaves room to multiply visits by distances, which are under 2**16."""
    return exact_type(executions(sweep) << 16)


def effort(sweep: Sweep, addresses: int, wide: bool = False) -> int:
    """A bound on the work of `blocks` for so many addresses, in words listed.

    `wide` says that the caller's own numbers are past int64, whatever the sweep's are.
    """
    total = 0
    for inner, outer, _, _ in _split(sweep):
        total += addresses * _most_words(inner) * _most_words(outer)
        overlapping = (axes for axes in (inner, outer) if executions(axes) > _most_words(axes))
        total += sum(_MERGE_EFFORT * len(axes) * _most_words(axes) for axes in overlapping)
    if wide or visit_type(sweep) is object:
        total *= _WIDE_EFFORT
    return total + _AXIS_EFFORT * (1 + len(sweep))


def blocks(sweep: Sweep, addresses: Ints) -> Iterator[Block]:
    """Every visit of operands that start at these addresses. A word may be in several rows."""
    for core, places in _factors(sweep):
        step, total = (
            max(1, _BLOCK_WORDS // core.offsets.size),
            addresses.size * places.offsets.size,
        )
        for first in range(0, total, step):
            owners, at = np.divmod(np.arange(first, min(first + step, total)), places.offsets.size)
            starts = addresses[owners] + places.offsets[at]
            yield Block(owners, Footprint(starts, places.visits[at], places.delays[at]), core)


def _factors(sweep: Sweep) -> Iterator[tuple[Footprint, Footprint]]:
    """Cores, each with the places at which it is laid down."""
    types = visit_type(sweep), exact_type(sum(a.passes * a.period for a in sweep))
    for inner, outer, offset, delay in _split(sweep):
        offsets, visits, delays = _footprint(outer, *types)
        yield _footprint(inner, *types), Footprint(offsets + offset, visits, delays + delay)


def _most_words(axes: Sequence[Axis]) -> int:
    span = sum(abs(axis.stride) * (axis.passes - 1) for axis in axes)
    step = math.gcd(*(axis.stride for axis in axes if axis.passes > 1)) or 1
    return min(executions(axes), span // step + 1)


def _split(sweep: Sweep) -> list[tuple[list[Axis], list[Axis], int, int]]:
    """Parts of a sweep: the axes of a core that fits a block, the rest, an offset and a delay."""
    axes = sorted(sweep, key=lambda axis: (abs(axis.stride), axis.passes))
    words = _most_words(axes)
    limit = _OVERLAP_WORDS if executions(axes) > 64 * words else _BLOCK_WORDS
    if words <= limit:
        return [(axes, [], 0, 0)]
    n = next(n for n in range(len(axes)) if _most_words(axes[: n + 1]) > limit)
    inner, axis, outer = axes[:n], axes[n], axes[n + 1 :]
    fit = axis.passes
    while _most_words([*inner, axis._replace(passes=fit)]) > limit:
        fit //= 2
    rounds, rest = divmod(axis.passes, fit)
    leaps = Axis(axis.stride * fit, rounds, axis.period * fit, axis.depth)
    parts = [([*inner, axis._replace(passes=fit)], [leaps, *outer], 0, 0)]
    if rest:
        tail = axis._replace(passes=rest)
        parts.append(([*inner, tail], outer, rounds * leaps.stride, rounds * leaps.period))
    return parts


def _footprint(axes: Sequence[Axis], visits: Any, delays: Any) -> Footprint:
    """With visits and delays of those dtypes."""
    result = Footprint(np.zeros(1, np.int64), np.ones(1, visits), np.zeros(1, delays))
    span = 0
    for axis in axes:
        repeat = _side_by_side if abs(axis.stride) > span else _overlapping
        result = repeat(result, axis)
        span += abs(axis.stride) * (axis.passes - 1)
    return result


def _side_by_side(one: Footprint, axis: Axis) -> Footprint:
    passes = np.arange(axis.passes)[:, np.newaxis]
    return Footprint(
        (passes * axis.stride + one.offsets).ravel(),
        np.tile(one.visits, axis.passes),
        (passes.astype(one.delays.dtype) * axis.period + one.delays).ravel(),
    )


def _overlapping(one: Footprint, axis: Axis) -> Footprint:
    """By doubling, so that 10,000 passes take 13 merges."""
    if axis.passes == 1:
        return one
    half = _overlapping(one, axis._replace(passes=axis.passes // 2))
    parts = [(half, 0), (half, axis.passes // 2), *[(one, axis.passes - 1)] * (axis.passes % 2)]
    offsets = np.concatenate([part.offsets + at * axis.stride for part, at in parts])
    visits = np.concatenate([part.visits for part, _ in parts])
    delays = np.concatenate([part.delays + at * axis.period for part, at in parts])
    order = np.argsort(offsets, kind="stable")
    offsets = offsets[order]
    firsts = np.flatnonzero(np.diff(offsets, prepend=offsets[0] - 1))
    return Footprint(
        offsets[firsts],
        np.add.reduceat(visits[order], firsts),
        np.minimum.reduceat(delays[order], firsts),
    )
