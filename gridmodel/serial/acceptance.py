"""Making a program acceptable to upstream, with the same bits and little more energy."""

import bisect
import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from msgspec import UNSET, structs

from sutro_check.base.arrays import Array, Ints
from sutro_check.gridmodel.machine import OPCODES
from sutro_check.gridmodel.serial import nodes, proof, upstream
from sutro_check.gridmodel.serial.nodes import (
    Instruction,
    Loop,
    Node,
    Operand,
    Region,
    SerialListing,
)
from sutro_check.gridmodel.serial.program import SerialProgram
from sutro_check.gridmodel.serial.table import DST, ProgramTable, tabulate

ADDED = "(added for upstream's scorer)"
"""This stands in for the source line of an instruction that no line of the author's wrote."""
_MAX_RUNS = 100_000
"""The most runs of consecutive words that may be set to 0. Each adds a node to the file."""
_OTHER_PREDICATES = ("le", "gt", "ge", "ne")


def acceptable(program: SerialProgram) -> SerialProgram:
    """A program with the same results that upstream's scorer accepts and its reviewers can run.

    One that needs no change is returned as it is. So is one that no change would help, because
    it has bit operations.
    """
    table = mended(program.table)
    return program if table is program.table else SerialProgram(table.listing)


def mended(table: ProgramTable) -> ProgramTable:
    """What `acceptable` does, for a caller who has the table of a valid program."""
    if upstream.first_unknown_operation(table) is not None:
        return table
    for mend in (_without_empty_regions, _with_every_key, _with_lt_and_eq):
        if listing := mend(table):
            table = tabulate(listing)
    for mend_walk in (_with_fills_first, _with_late_words_set):
        walk = upstream.long_walk(table)
        if walk is None or not walk.late().any():
            break
        table = tabulate(mend_walk(table, walk))
    return table


def _without_empty_regions(table: ProgramTable) -> SerialListing | None:
    """Drops empty regions, and the instructions that never run, as only those can name one."""
    listing = table.listing
    if all(region.words for region in listing.regions):
        return None
    running = nodes.rewritten(listing, lambda n, node: [node] if table.executions[n] else [])
    return replace(running, regions=tuple(region for region in listing.regions if region.words))


def _with_every_key(table: ProgramTable) -> SerialListing | None:
    listing = table.listing
    if "metadata" in listing.notes and all(map(upstream.is_complete, nodes.walk(listing.body))):
        return None
    body = tuple(map(_completed, listing.body))
    return replace(listing, body=body, notes={"metadata": {}} | listing.notes)


def _completed(node: Node) -> Node:
    def operand(given: Operand) -> Operand:
        return Operand(given.region, given.offset or 0, given.coefficients or {})

    if isinstance(node, Loop):
        return Loop(node.loop, node.count, tuple(map(_completed, node.body)), node.start or 0)
    sources = UNSET if node.op == "set" else tuple(map(operand, node.src or ()))
    return structs.replace(node, dst=operand(node.dst) if node.dst else UNSET, src=sources)


def _with_lt_and_eq(table: ProgramTable) -> SerialListing | None:
    """Rewrites each `cmp` to use only `lt` and `eq`. Returns None if they all do.

    `gt` is `lt` with its sources swapped. The other three need spare words and more instructions.
    """
    listing = table.listing
    if not np.isin(table.opcodes, [OPCODES[name] for name in _OTHER_PREDICATES]).any():
        return None
    taken = {region.name for region in listing.regions}
    spares: dict[str, Operand] = {}

    def spare(name: str) -> Operand:
        if name not in spares:
            names = (f"({name}{'+' * n})" for n in itertools.count())
            spares[name] = Operand(next(each for each in names if each not in taken), 0, {})
        return spares[name]

    def lowered(_: int, node: Instruction) -> list[Instruction]:
        if node.predicate not in _OTHER_PREDICATES:
            return [node]
        sources = node.operands[1::-1] if node.predicate in ("gt", "ge") else node.operands[:2]
        if node.predicate == "gt":
            return [Instruction("cmp", node.dst, sources)]
        equal = Instruction("cmp", spare("equal"), sources, predicate="eq")
        if node.predicate == "ne":
            flags = spare("equal"), spare("zero")
            return [equal, Instruction("cmp", node.dst, flags, predicate="eq")]
        # Raw 0 and 1 are subnormal floats, so their sum is exact. At most one of them is 1.
        either = Instruction("add", node.dst, (spare("less"), spare("equal")))
        return [equal, Instruction("cmp", spare("less"), sources), either]

    listing = nodes.rewritten(listing, lowered)
    if "zero" in spares:
        listing = _preceded(listing, [Instruction("set", spares["zero"], imm=0)])
    added = [Region(word.region, 1) for word in spares.values()]
    return replace(listing, regions=nodes.among_scalars(listing.regions, added))


def _with_fills_first(table: ProgramTable, _: upstream.Walk) -> SerialListing:
    """Moves to the front each top-level node that only `set`s words for the first time.

    That costs no energy and changes no result: in a valid program, no earlier node reads them.
    """
    operands, listing = table.operands, table.listing
    is_set = table.opcodes[operands.instructions] == OPCODES["set"]
    sets = operands.where(is_set & (operands.slots == DST))
    first_writes = proof.first_writes(table)
    visited, overwrites = np.zeros((2, len(table.opcodes)), bool)
    for rows, addresses, when in proof.first_visits(table, sets):
        visited[sets.instructions[rows]] = True
        overwrites[sets.instructions[rows[(first_writes[addresses] != when).any(axis=1)]]] = True
    is_fill = (visited & ~overwrites).tolist()
    spans = zip(listing.body, nodes.spans(listing.body), strict=True)
    ordered = sorted(spans, key=lambda pair: not all(is_fill[pair[1]]))
    lines = tuple(line for _, span in ordered for line in listing.lines[span])
    return replace(listing, body=tuple(node for node, _ in ordered), lines=lines)


def _with_late_words_set(table: ProgramTable, walk: upstream.Walk) -> SerialListing:
    """Starts the program by setting to 0 the words that the walk would reach too late.

    Those `set`s take steps too, which may make more words late. So this searches for the least
    delay that has room to set all the words that are late after it.
    """

    def has_room(delay: int) -> bool:
        firsts, ends = _runs(walk.late(delay), table.starts)
        lengths = ends - firsts
        return len(firsts) <= _MAX_RUNS and int(np.sum(lengths + (lengths > 2))) <= delay

    delay = bisect.bisect_left(range(walk.limit), True, key=has_room)
    runs = zip(*_runs(walk.late(delay), table.starts), strict=True)
    return _preceded(table.listing, [node for run in runs for node in _zeroing(table, *run)])


def _runs(chosen: Array, region_starts: Ints) -> tuple[Ints, Ints]:
    """The first and end address of each run of chosen words that lies in one region."""
    changes = np.flatnonzero(chosen[1:] != chosen[:-1]) + 1
    edges = np.union1d(changes, region_starts)
    wanted = chosen[edges[:-1]]
    return edges[:-1][wanted], edges[1:][wanted]


def _zeroing(table: ProgramTable, first: int, end: int) -> Iterator[Node]:
    """Nodes that set those words to 0. One or two get no loop, which would cost the walk a step."""
    region = table.region_at(first)
    name, length = table.listing.regions[region].name, int(end - first)
    offset = int(first - table.starts[region])
    if length > 2:
        yield Loop("i", length, (Instruction("set", Operand(name, offset, {"i": 1}), imm=0),), 0)
    else:
        yield from (Instruction("set", Operand(name, offset + n, {}), imm=0) for n in range(length))


def _preceded(listing: SerialListing, added: list[Node]) -> SerialListing:
    """The listing with `added` put first. Each added node must hold one instruction."""
    lines = (*[ADDED] * len(added), *listing.lines) if listing.lines else ()
    return replace(listing, body=(*added, *listing.body), lines=lines)
