"""A program's tree laid flat, as arrays with a row for each instruction and for each operand.

The proof, the scorer, the tuner and the executor all work from this table, so that none of them
walks the tree in Python. Making it checks that every operand stays inside its region.

Instructions are numbered in the order written. A *scope* is a loop, or the program's own body,
which is scope 0. A word's *address* counts through all the regions in the order declared. sweeps.py
explains how an operand moves from its first address.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from sutro_check.base.arrays import Array, Ints
from sutro_check.errors import InputError
from sutro_check.gridmodel.machine import OPCODES, OPS
from sutro_check.gridmodel.serial import outline as outlines
from sutro_check.gridmodel.serial.motions import Motions
from sutro_check.gridmodel.serial.nodes import Instruction, Region, SerialListing, paths
from sutro_check.gridmodel.serial.outline import Outline
from sutro_check.gridmodel.serial.placement import MAX_WORDS
from sutro_check.gridmodel.serial.sweeps import Sweep, executions, extent

DST = 3
"""An operand's *slot* is 0, 1 or 2 for a source, and this for the destination."""

_OP_OF_CODE = [name if name in OPS else "cmp" for name in OPCODES]
_USES_SLOT = np.array([[*(np.arange(DST) < OPS[op].sources), OPS[op].writes] for op in _OP_OF_CODE])
"""A row for each opcode, and a column for each slot."""
_FIXED_AT_ONCE = 2**18
_FAR = 2**61
"""A file's numbers may be of any size. They are cut to this, so that their sums fit in int64."""


class Operands(NamedTuple):
    """Each array has an entry for each operand, in the order written."""

    instructions: Ints
    slots: Array
    regions: Ints
    addresses: Ints
    """The address at the operand's first execution."""
    sweeps: Ints
    """The number of its sweep in `ProgramTable.sweeps`."""

    def where(self, chosen: Array | slice) -> "Operands":
        return Operands(*(column[chosen] for column in self))

    def by_sweep(self) -> Iterator[tuple[int, Ints]]:
        """The number of each sweep in use, with the rows of its operands in the order written.

        The empty sweep may come up several times, which keeps its callers' arrays small.
        """
        order = np.argsort(self.sweeps, kind="stable")
        ends = np.cumsum(np.bincount(self.sweeps)).tolist()
        for sweep, (first, end) in enumerate(itertools.pairwise([0, *ends])):
            size = _FIXED_AT_ONCE if sweep == 0 else len(order)
            for start in range(first, end, size):
                yield sweep, order[start : min(start + size, end)]


@dataclass(frozen=True, eq=False)
class ProgramTable:
    listing: SerialListing
    outline: Outline
    opcodes: Ints
    """Each instruction's opcode."""
    scope_of: Ints
    """The number of each instruction's innermost scope."""
    starts: Ints
    """Each region's first address, and last the number of words."""
    sweeps: list[Sweep]
    """The distinct sweeps. The first is the empty one."""
    operands: Operands
    """The operands of the instructions that run at least once."""

    @property
    def words(self) -> int:
        return int(self.starts[-1])

    @property
    def duration(self) -> int:
        """How many instructions a run executes."""
        return self.outline.scopes[0].period

    @cached_property
    def executions(self) -> Ints:
        """How often each instruction runs."""
        return np.array([scope.executions for scope in self.outline.scopes], np.int64)[
            self.scope_of
        ]

    @cached_property
    def countdown(self) -> Array:
        """How many instructions are left to run when each first runs, itself included.

        Time counts down so that 0 can mean "never". An array with a time for each word can then
        start as zeros, which take no memory until they are written.
        """
        left: Ints = self.duration - np.asarray(self.outline.times)
        return left.astype(np.int32 if self.duration < 2**31 else np.int64)

    @cached_property
    def counts(self) -> Counter[str]:
        """How many instructions of each kind a run executes."""
        totals = np.zeros(len(OPCODES), np.int64)
        np.add.at(totals, self.opcodes, self.executions)
        counts: Counter[str] = Counter()
        for op, total in zip(_OP_OF_CODE, totals.tolist(), strict=True):
            counts[op] += total
        return +counts

    def repeats(self, instructions: Ints, sweep: int) -> Ints:
        """How many times an operand of each of these instructions goes through that whole sweep."""
        return self.executions[instructions] // executions(self.sweeps[sweep])

    def region_at(self, address: int) -> int:
        return int(np.searchsorted(self.starts, address, side="right")) - 1

    def word_name(self, address: int) -> str:
        """Such as "word 31 of 'h'"."""
        region = self.region_at(address)
        name = self.listing.regions[region].name
        return f"word {address - self.starts[region]:,} of {name!r:.80}"

    def place(self, instruction: int, slot: int | None = None) -> str:
        """The instruction's source line if that is known, or else its place in the file."""
        return _place(self.listing, instruction, slot)


class _BadOperand(Exception):
    """Its arguments are the operand's row and the cause."""


def tabulate(listing: SerialListing, loop_time: int = 0) -> ProgramTable:
    """The listing's table. Raises `InputError` for any fault of form or of bounds.

    `loop_time` is the time that entering a loop takes. It is 0 for a real run. upstream.py passes
    1, to count the steps of upstream's own proof, in which a loop is a step too.
    """
    _check_regions(listing.regions)
    outline = outlines.outline(listing.body, loop_time)
    if listing.lines and len(listing.lines) != len(outline.instructions):
        raise InputError("a program's source lines must be one for each instruction")
    opcodes, scope_of = np.asarray(outline.opcodes), np.asarray(outline.scope_of)
    instructions, slots = np.divmod(np.flatnonzero(_USES_SLOT[opcodes]), DST + 1)
    slots = slots.astype(np.int8)
    runs = np.array([scope.executions > 0 for scope in outline.scopes])[scope_of][instructions]
    try:
        regions = _region_numbers(listing.regions, outline)
        sweeps, sweep_numbers, offsets = _motions(outline, scope_of, instructions)
        _check_bounds(listing.regions, sweeps, regions, sweep_numbers, offsets, runs)
    except _BadOperand as error:
        row, cause = error.args
        place = _place(listing, int(instructions[row]), int(slots[row]))
        raise InputError(f"{place}: {cause}") from None
    starts = np.cumsum([0, *(region.words for region in listing.regions)])
    operands = Operands(instructions, slots, regions, starts[regions] + offsets, sweep_numbers)
    running = operands if runs.all() else operands.where(runs)
    return ProgramTable(listing, outline, opcodes, scope_of, starts, sweeps, running)


def _check_regions(regions: Sequence[Region]) -> None:
    names, room = set(), MAX_WORDS
    for number, region in enumerate(regions):
        if region.name in names:
            raise InputError(f"regions[{number}].name: {region.name!r:.80} is declared twice")
        names.add(region.name)
        if region.words < 0:
            raise InputError(f"regions[{number}].words: a size can't be negative")
        if (room := room - region.words) < 0:
            raise InputError(
                f"regions[{number}].words: the regions outgrow the chip's {MAX_WORDS:,} words"
            )


def _region_numbers(regions: Sequence[Region], outline: Outline) -> Ints:
    """The number of each operand's region."""
    numbers = {region.name: number for number, region in enumerate(regions)}
    found = np.array([numbers.get(operand.region, -1) for operand in outline.operands], np.int64)
    if (unknown := np.flatnonzero(found < 0)).size:
        name = outline.operands[unknown[0]].region
        raise _BadOperand(unknown[0], f"there is no region {name!r:.80}")
    return found


def _motions(
    outline: Outline, scope_of: Ints, instructions: Ints
) -> tuple[list[Sweep], Ints, Ints]:
    """The distinct sweeps; and for each operand, its sweep's number and its first offset."""
    operands, motions = outline.operands, Motions(outline.scopes)
    offsets = [operand.offset or 0 for operand in operands]
    numbers = [0] * len(operands)
    # A memoryview yields plain integers, which are faster than NumPy's, without a list of them.
    scopes = scope_of[instructions].data
    for row in itertools.compress(itertools.count(), map(attrgetter("coefficients"), operands)):
        try:
            numbers[row], shift = motions.of(scopes[row], operands[row].coefficients or {})
        except KeyError as name:
            cause = f"{name!s:.80} is not the variable of an enclosing loop"
            raise _BadOperand(row, cause) from None
        if shift:
            offsets[row] += shift
    return motions.sweeps, np.array(numbers, np.int64), _clipped(offsets)


def _check_bounds(
    declared: Sequence[Region],
    sweeps: list[Sweep],
    regions: Ints,
    sweep_numbers: Ints,
    offsets: Ints,
    runs: Array,
) -> None:
    """Checks that each operand stays inside its region. One that never runs may name any word."""
    below, above = (_clipped(side) for side in zip(*map(extent, sweeps), strict=True))
    sizes = np.array([region.words for region in declared], np.int64)
    too_low = offsets + below[sweep_numbers] < 0
    outside = runs & (too_low | (offsets + above[sweep_numbers] >= sizes[regions]))
    if outside.any():
        row = int(outside.argmax())
        word = int(offsets[row] + (below if too_low[row] else above)[sweep_numbers[row]])
        reached = f"word {word:,}" if abs(word) < _FAR // 2 else "far outside the words"
        region = declared[regions[row]]
        raise _BadOperand(
            row, f"reaches {reached} of {region.name!r:.80}, which has {region.words:,} words"
        )


def _clipped(values: Sequence[int]) -> Ints:
    if min(values, default=0) < -_FAR or max(values, default=0) > _FAR:
        values = [min(max(value, -_FAR), _FAR) for value in values]
    return np.array(values, np.int64)


def _place(listing: SerialListing, instruction: int, slot: int | None) -> str:
    if listing.lines:
        return listing.lines[instruction]
    places = (place for place, node in paths(listing.body) if isinstance(node, Instruction))
    key = "" if slot is None else ".dst" if slot == DST else f".src[{slot}]"
    return next(itertools.islice(places, instruction, None)) + key
