"""A cheaper program with the same output: no writes that nothing reads, and hot regions nearest."""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
from msgspec import structs

from sutro_check.errors import InputError
from sutro_check.gridmodel.api import Program
from sutro_check.gridmodel.serial import placement, pricing
from sutro_check.gridmodel.serial.liveness import needed_instructions
from sutro_check.gridmodel.serial.nodes import Loop, Node, Region
from sutro_check.gridmodel.serial.program import SerialProgram
from sutro_check.gridmodel.serial.table import Table, tabulate
from sutro_check.gridmodel.serial.traffic import require_tractable, word_accesses

_SWAP_ROUNDS = 8


def tune(program: Program, keep: Collection[str] = ()) -> SerialProgram:
    """The output tape stays the same, and so do the last words of the regions named in `keep`.

    The energy never rises.
    """
    if not isinstance(program, SerialProgram):
        raise InputError("only a serialized program can be tuned")
    names = [region.name for region in program.listing.regions]
    for name in keep:
        if name not in names:
            raise InputError(f"there is no region {name!r} to keep")
    kept = [names.index(name) for name in keep]
    require_tractable(program.table)
    needed = needed_instructions(program.table, kept)
    lean = replace(program.listing, body=_pruned(program.listing.body, needed, itertools.count()))
    table = tabulate(lean)
    moved = replace(lean, regions=_hottest_first(table, {*kept, *table.operands.regions.tolist()}))
    # Distance doesn't grow steadily with the address, so even a good order may lose.
    better = _scratch_energy_fj(tabulate(moved)) <= _scratch_energy_fj(table)
    return SerialProgram(moved if better else lean)


def _scratch_energy_fj(table: Table) -> int:
    return int(pricing.charges(table).energy_fj.sum())


def _pruned(body: tuple[Node, ...], needed: set[int], numbers: Iterator[int]) -> tuple[Node, ...]:
    nodes: list[Node] = []
    for node in body:
        if not isinstance(node, Loop):
            if next(numbers) in needed:
                nodes.append(node)
        elif inner := _pruned(node.body, needed, numbers):
            nodes.append(structs.replace(node, body=inner))
    return tuple(nodes)


def _hottest_first(table: Table, used: set[int]) -> tuple[Region, ...]:
    """By accesses a word, which is best if regions are evenly hot; then swaps of neighbours."""
    heat = np.split(word_accesses(table), table.starts[1:-1])
    distances = placement.distances(table.words)

    def hops(start: int, first: int, second: int) -> float:
        middle = start + heat[first].size
        return sum(
            float(np.einsum("i,i", heat[region], distances[at : at + heat[region].size]))
            for region, at in ((first, start), (second, middle))
        )

    order = sorted(
        used, key=lambda region: (-heat[region].sum() / max(heat[region].size, 1), region)
    )
    for _ in range(_SWAP_ROUNDS):
        start, before = 0, order.copy()
        for n in range(len(order) - 1):
            if hops(start, order[n + 1], order[n]) < hops(start, order[n], order[n + 1]):
                order[n], order[n + 1] = order[n + 1], order[n]
            start += heat[order[n]].size
        if order == before:
            break
    return tuple(table.listing.regions[region] for region in order)
