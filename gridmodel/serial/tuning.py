"""A cheaper program with the same output: no writes that nothing reads, and hot regions nearest."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from sutro_check.errors import InputError
from sutro_check.gridmodel.api import DROPPED_KEY, Program, dropped_regions
from sutro_check.gridmodel.serial import acceptance, nodes, placement, pricing
from sutro_check.gridmodel.serial.liveness import needed_instructions
from sutro_check.gridmodel.serial.nodes import Region
from sutro_check.gridmodel.serial.program import SerialProgram
from sutro_check.gridmodel.serial.table import ProgramTable, tabulate
from sutro_check.gridmodel.serial.traffic import require_tractable, word_accesses

_SWAP_ROUNDS = 8


def tune(program: Program, keep: Collection[str] = (), for_upstream: bool = True) -> SerialProgram:
    """A cheaper program with the same output tape, and the same last words in the regions `keep`.

    `for_upstream` makes the result acceptable to upstream. Only that can raise the energy.
    """
    if not isinstance(program, SerialProgram):
        raise InputError("only a serialized program can be tuned")
    names = [region.name for region in program.listing.regions]
    for name in keep:
        if name not in names:
            raise InputError(f"there is no region {name!r} to keep")
    kept = [names.index(name) for name in keep]
    require_tractable(program.table)

    def finished(table: ProgramTable) -> ProgramTable:
        return acceptance.mended(table) if for_upstream else table

    needed = needed_instructions(program.table, kept)
    lean = tabulate(nodes.rewritten(program.listing, lambda n, node: [node] * (n in needed)))
    used = sorted({*kept, *np.unique(lean.operands.regions).tolist()})
    regions = tuple(lean.listing.regions[number] for number in used)
    in_place = compact = finished(lean)
    if len(regions) < len(names):
        compact = finished(tabulate(replace(lean.listing, regions=regions)))
    moved = tabulate(replace(compact.listing, regions=_hottest_first(compact)))
    # Distance doesn't grow steadily with the address, so even a good order may lose. So may
    # dropping writes that upstream's scorer needs and then putting others back.
    best = min(moved, in_place, finished(program.table), key=_scratch_energy_fj).listing
    left = {region.name for region in best.regions}
    if dropped := [name for name in names if name not in left]:
        best = replace(best, notes=_noting(best.notes, [*dropped_regions(program), *dropped]))
    return SerialProgram(best)


def _scratch_energy_fj(table: ProgramTable) -> int:
    return int(pricing.charges(table).energy_fj.sum())


def _noting(notes: dict[str, Any], dropped: list[str]) -> dict[str, Any]:
    """The notes, with the dropped regions in their metadata. A non-object is first put in one."""
    given = notes.get("metadata", {})
    metadata = given if isinstance(given, dict) else {"metadata": given}
    return notes | {"metadata": metadata | {DROPPED_KEY: dropped}}


def _hottest_first(table: ProgramTable) -> tuple[Region, ...]:
    """Sorts regions by accesses per word, which is best if each is evenly hot, and then swaps
    neighbours while that saves energy.
    """
    heat = np.split(word_accesses(table), table.starts[1:-1])
    distances = placement.distances(table.words)

    def hops(start: int, first: int, second: int) -> float:
        middle = start + heat[first].size
        return sum(
            float(np.einsum("i,i", heat[region], distances[at : at + heat[region].size]))
            for region, at in ((first, start), (second, middle))
        )

    order = sorted(
        range(len(table.listing.regions)),
        key=lambda region: -heat[region].sum() / max(heat[region].size, 1),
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
