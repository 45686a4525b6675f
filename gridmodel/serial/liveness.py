"""Which instructions a program's outputs depend on.

It goes backward through the top-level nodes, and knows for each word whether its next access is a
read. Inside a loop it is cautious: a write is needed if any pass reads that word, unless the same
operand is written again a few lines further down.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache

import numpy as np

from sutro_check.base.arrays import Array, Ints
from sutro_check.gridmodel.serial import sweeps
from sutro_check.gridmodel.serial.table import DST, ProgramTable

_SMALL_WORDS = 2**16

_Operand = tuple[int, int, int]
"""A region, an address and a sweep."""


def needed_instructions(table: ProgramTable, kept_regions: Collection[int]) -> set[int]:
    """The instructions that use a tape, give a kept region a final value, or feed one of those."""
    words = _NextAccesses(table, kept_regions)
    reads: dict[int, list[_Operand]] = defaultdict(list)
    writes: dict[int, _Operand] = {}
    for instruction, slot, region, address, sweep in np.transpose(table.operands).tolist():
        if slot == DST:
            writes[instruction] = (region, address, sweep)
        else:
            reads[instruction].append((region, address, sweep))
    on_tape = [node.op in ("recv", "send") for node in table.outline.instructions]
    overwritten = _overwritten(table, reads, writes)

    needed: set[int] = set()
    for node in reversed(_top_level(table)):
        doubtful = [n for n in node[::-1] if on_tape[n] or n not in overwritten]
        doubtful = [n for n in doubtful if table.executions[n]]
        while True:
            for n in doubtful:
                if on_tape[n] or words.awaited(writes[n]):
                    needed.add(n)
                    for operand in reads[n]:
                        words.note(words.read, operand, n)
            # A later pass may read what an instruction further down has written. Such chains, as in
            # a shift register, run the other way, so the search turns around each time.
            before, doubtful = len(doubtful), [n for n in doubtful[::-1] if n not in needed]
            if len(doubtful) in (0, before):
                break
        for n in needed.intersection(node):
            if n in writes:
                words.note(words.written, writes[n], n)
    return needed


class _NextAccesses:
    """The countdown at each word's next read and next write, among the nodes seen so far."""

    def __init__(self, table: ProgramTable, kept_regions: Collection[int]) -> None:
        self._table = table
        self.read, self.written = np.zeros((2, table.words), table.countdown.dtype)
        self._kept = frozenset(kept_regions)
        self._blocks: Callable[[int], list[sweeps.Block]] = lru_cache(256)(self._small_blocks)

    def awaited(self, operand: _Operand) -> bool:
        """Whether a word that the operand writes is read, or kept, before it is written again."""
        floor = 0 if operand[0] in self._kept else 1
        for addresses, _ in self._visits(operand, 0):
            read = self.read[addresses]
            if np.any((read >= self.written[addresses]) & (read >= floor)):
                return True
        return False

    def note(self, times: Array, operand: _Operand, instruction: int) -> None:
        for addresses, when in self._visits(operand, instruction):
            np.maximum.at(times, addresses, when)

    def _visits(self, operand: _Operand, instruction: int) -> Iterable[tuple[Ints, Array]]:
        _, address, sweep = operand
        start = self._table.countdown[instruction : instruction + 1]
        if not sweep:
            return [(np.array([address]), start)]
        blocks = self._blocks(sweep) or sweeps.blocks(self._table.sweeps[sweep], np.array([0]))
        return ((b.addresses.ravel() + address, b.countdown(start).ravel()) for b in blocks)

    def _small_blocks(self, number: int) -> list[sweeps.Block]:
        """A sweep's blocks from address 0, if they are few enough to keep."""
        sweep = self._table.sweeps[number]
        small = sweeps.effort(sweep, 1) <= _SMALL_WORDS
        return list(sweeps.blocks(sweep, np.array([0]))) if small else []


def _top_level(table: ProgramTable) -> list[range]:
    """The instructions of each top-level node."""
    outline = table.outline
    cuts = {n for n, scope in enumerate(outline.scope_of) if scope == 0}
    cuts |= {scope.first for scope in outline.scopes if scope.parent == 0}
    return list(
        itertools.starmap(range, itertools.pairwise([*sorted(cuts), len(outline.scope_of)]))
    )


def _overwritten(
    table: ProgramTable, reads: dict[int, list[_Operand]], writes: dict[int, _Operand]
) -> set[int]:
    """Dead stores: writes that straight-line code repeats before it reads their region."""
    scope_of, found = table.outline.scope_of, set()
    for _, run in itertools.groupby(reversed(range(len(scope_of))), key=scope_of.__getitem__):
        covered: dict[int, set[_Operand]] = defaultdict(set)
        for n in run:
            if operand := writes.get(n):
                if operand in covered[operand[0]]:
                    found.add(n)
                covered[operand[0]].add(operand)
            for region, _, _ in reads[n]:
                covered[region].clear()
    return found
