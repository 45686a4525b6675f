"""A program's operands as arrays, each known to stay inside its region.

The proof, the scorer, the tuner and the executor all work from this table.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from sutro_check.base.arrays import Array, Ints
from sutro_check.errors import InputError
from sutro_check.gridmodel.machine import OPCODES, OPS
from sutro_check.gridmodel.serial import outline as outlines
from sutro_check.gridmodel.serial.nodes import Instruction, Listing, Region, paths
from sutro_check.gridmodel.serial.outline import Outline, Scope
from sutro_check.gridmodel.serial.placement import MAX_WORDS
from sutro_check.gridmodel.serial.sweeps import Axis, Sweep, exact_type, executions

DST = 3
"""An operand's slot is 0, 1 or 2 for a source, and this for the destination."""

_OP_OF_CODE = [name if name in OPS else "cmp" for name in OPCODES]
_SLOTS = np.array([[*(np.arange(DST) < OPS[op].sources), OPS[op].writes] for op in _OP_OF_CODE])


class Operands(NamedTuple):
    """Parallel arrays, in the order written."""

    instructions: Ints
    slots: Ints
    regions: Ints
    addresses: Ints
    """At the first execution."""
    sweeps: Ints

    def where(self, chosen: Array | slice) -> "Operands":
        return Operands(*(column[chosen] for column in self))

    def by_sweep(self) -> Iterator[tuple[int, Ints]]:
        """Each sweep in use, with its operands in the order written."""
        order = np.argsort(self.sweeps, kind="stable")
        edges = np.flatnonzero(np.diff(self.sweeps[order], prepend=-1, append=-1)).tolist()
        for first, end in itertools.pairwise(edges):
            yield int(self.sweeps[order[first]]), order[first:end]


@dataclass(frozen=True, eq=False)
class Table:
    listing: Listing
    outline: Outline
    opcodes: Ints
    homes: Ints
    """The outline's two columns, as arrays."""
    starts: Ints
    """Each region's first address, and last the number of words."""
    sweeps: list[Sweep]
    """The first is the empty sweep."""
    operands: Operands
    """Of the instructions that run at least once."""

    @property
    def words(self) -> int:
        return int(self.starts[-1])

    @property
    def duration(self) -> int:
        """The instructions that a run executes."""
        return self.outline.scopes[0].period

    @cached_property
    def executions(self) -> Array:
        """How often each instruction runs, in a type that leaves room to multiply by a cost."""
        counts = [scope.executions if scope.period else 0 for scope in self.outline.scopes]
        return np.array(counts, exact_type(self.duration << 20))[self.homes]

    @cached_property
    def countdown(self) -> Array:
        """The instructions still to run when each first runs, itself included.

        Time counts down so that 0 can mean never, and an array of times can start as zero pages.
        """
        end, times = self.duration, self.outline.times
        # Inside a loop that never runs, a time may lie past the end.
        left = np.maximum(end - np.array(times, exact_type(max([end, *times]))), 0)
        return np.array(left, np.int32 if end < 2**31 else exact_type(end))

    @cached_property
    def counts(self) -> Counter[str]:
        """How many instructions of each kind a run executes."""
        totals = np.zeros(len(OPCODES), self.executions.dtype)
        np.add.at(totals, self.opcodes, self.executions)
        counts: Counter[str] = Counter()
        for op, total in zip(_OP_OF_CODE, totals.tolist(), strict=True):
            counts[op] += total
        return +counts

    def repeats(self, operands: Operands) -> Array:
        """How many times each operand goes through its whole sweep."""
        lengths = np.array(list(map(executions, self.sweeps)), self.executions.dtype)
        repeats: Array = self.executions[operands.instructions] // lengths[operands.sweeps]
        return repeats

    def region_at(self, address: int) -> int:
        return int(np.searchsorted(self.starts, address, side="right")) - 1

    def word_name(self, address: int) -> str:
        """Such as "word 31 of 'h'"."""
        region = self.region_at(address)
        name = self.listing.regions[region].name
        return f"word {address - self.starts[region]:,} of {name!r:.80}"

    def place(self, instruction: int, slot: int | None = None) -> str:
        return _place(self.listing, instruction, slot)


def tabulate(listing: Listing, loop_time: int = 0) -> Table:
    """Raises `InputError` for any fault of form or of bounds."""
    numbers = _region_numbers(listing.regions)
    sizes = [region.words for region in listing.regions]
    outline = outlines.outline(listing.body, loop_time)
    if listing.lines and len(listing.lines) != len(outline.instructions):
        raise InputError("a program's source lines must be one for each instruction")
    opcodes, scopes = np.array(outline.opcodes, np.int64), np.array(outline.homes, np.int64)
    instructions, slots = np.nonzero(_SLOTS[opcodes])
    written = outline.operands
    homes = scopes[instructions]
    regions = [numbers.get(operand.region, -1) for operand in written]
    offsets = [operand.offset or 0 for operand in written]
    sweeps = np.zeros(len(written), np.int64)

    def error(row: int, cause: str) -> InputError:
        return InputError(f"{_place(listing, int(instructions[row]), int(slots[row]))}: {cause}")

    if -1 in regions:
        row = regions.index(-1)
        raise error(row, f"there is no region {written[row].region!r:.80}")
    motions = _Motions(outline.scopes)
    moving = list(itertools.compress(itertools.count(), map(attrgetter("coefficients"), written)))
    found = []
    for row, home in zip(moving, homes[moving].tolist(), strict=True):
        try:
            sweep, shift = motions.of(home, written[row].coefficients or {})
        except KeyError as unknown:
            raise error(row, f"{unknown!s:.80} is not the variable of an enclosing loop") from None
        found.append(sweep)
        offsets[row] += shift
    sweeps[moving] = found

    runs = np.array([scope.executions > 0 for scope in outline.scopes])[homes]
    below, above = (_reach(list(motions.sweeps), side)[sweeps] for side in (-1, 1))
    first, region_column = _integers(offsets), np.array(regions, np.int64)
    lowest, highest = first + below, first + above
    outside = runs & ((lowest < 0) | (highest >= np.array(sizes, np.int64)[region_column]))
    if outside.any():
        row = int(outside.argmax())
        word = int(lowest[row] if lowest[row] < 0 else highest[row])
        reached = f"word {word:,}" if abs(word) < 2**63 else "far outside the words"
        region = listing.regions[regions[row]]
        raise error(
            row, f"reaches {reached} of {region.name!r:.80}, which has {region.words:,} words"
        )
    starts = np.cumsum([0, *sizes])
    addresses = np.where(runs, first, 0).astype(np.int64) + starts[region_column]
    operands = Operands(instructions, slots, region_column, addresses, sweeps).where(runs)
    return Table(listing, outline, opcodes, scopes, starts, list(motions.sweeps), operands)


class _Motions:
    """Turns coefficients into sweeps. Generated programs repeat a few, so each is done once."""

    def __init__(self, scopes: list[Scope]) -> None:
        self.sweeps: dict[Sweep, int] = {(): 0}
        self._scopes = scopes
        self._known: dict[tuple[object, ...], tuple[int, int]] = {}
        self._nests = [0]
        nests: dict[tuple[object, ...], int] = {}
        for s in scopes[1:]:
            nest = (self._nests[s.parent], s.variables[-1], s.start, s.passes, s.period)
            self._nests.append(nests.setdefault(nest, len(nests) + 1))

    def of(self, home: int, coefficients: dict[str, int]) -> tuple[int, int]:
        """The sweep's number, and what the loops' starts add to the offset."""
        key = (self._nests[home], *coefficients.items())
        if (motion := self._known.get(key)) is None:
            motion = self._known[key] = self._work_out(home, coefficients)
        return motion

    def _work_out(self, home: int, coefficients: dict[str, int]) -> tuple[int, int]:
        scope, around = self._scopes[home], {}
        runs = scope.executions > 0
        while scope.variables:
            around[scope.variables[-1]] = scope
            scope = self._scopes[scope.parent]
        loops = [(around[variable], stride) for variable, stride in coefficients.items()]
        axes = sorted(
            Axis(stride, loop.passes, loop.period, len(loop.variables))
            for loop, stride in loops
            if runs and stride and loop.passes > 1
        )
        shift = sum(stride * loop.start for loop, stride in loops)
        return self.sweeps.setdefault(tuple(axes), len(self.sweeps)), shift


def _reach(sweeps: list[Sweep], side: int) -> Array:
    """How far each sweep goes from its first address, downward (-1) or upward (1)."""
    return _integers(
        [sum(a.stride * (a.passes - 1) for a in sweep if a.stride * side > 0) for sweep in sweeps]
    )


def _integers(values: list[int]) -> Array:
    """An array in which adding two such arrays can't wrap around."""
    with suppress(OverflowError):
        array = np.array(values, np.int64)
        if exact_type(max(int(array.max(initial=0)), -int(array.min(initial=0)))) is np.int64:
            return array
    return np.array(values, object)


def _region_numbers(regions: Sequence[Region]) -> dict[str, int]:
    numbers: dict[str, int] = {}
    room = MAX_WORDS
    for number, region in enumerate(regions):
        if numbers.setdefault(region.name, number) != number:
            raise InputError(f"regions[{number}].name: {region.name!r:.80} is declared twice")
        if region.words < 0:
            raise InputError(f"regions[{number}].words: a size can't be negative")
        if (room := room - region.words) < 0:
            raise InputError(
                f"regions[{number}].words: the regions outgrow the chip's {MAX_WORDS:,} words"
            )
    return numbers


def _place(listing: Listing, instruction: int, slot: int | None) -> str:
    """The instruction's source line if that is known, or else the operand's place in the file."""
    if listing.lines:
        return listing.lines[instruction]
    places = (place for place, node in paths(listing.body) if isinstance(node, Instruction))
    key = "" if slot is None else ".dst" if slot == DST else f".src[{slot}]"
    return next(itertools.islice(places, instruction, None)) + key
