"""How far a serialized program's reads travel, and how often each word is used."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from sutro_check.base.arrays import Array, Ints
from sutro_check.gridmodel import machine
from sutro_check.gridmodel.machine import COLUMNS, ROWS, TILE_WORDS
from sutro_check.gridmodel.results import CloseUp, Traffic
from sutro_check.gridmodel.serial import effort, placement, pricing, sweeps
from sutro_check.gridmodel.serial.table import DST, Operands, ProgramTable

_CLOSE_UP_WORDS = 4 * TILE_WORDS - 3
"""The issuing processor's tile and its three neighbours. Three of the four have a stage."""


def require_tractable(table: ProgramTable) -> None:
    """Refuses a program for which listing every distinct operand's words would take too long."""
    effort.require("listing every access", effort.MAX_TO_EXPLAIN, table)


def word_accesses(table: ProgramTable) -> Array:
    """Each word's reads and writes, in float64: for pictures and guesses, not for prices."""
    require_tractable(table)
    accesses = np.zeros(table.words)
    for addresses, visits in _visits(table, table.operands):
        np.add.at(accesses, addresses, visits.astype(np.float64))
    return accesses


def traffic(table: ProgramTable) -> Traffic:
    accesses = word_accesses(table)
    i, j, _, firsts = placement.tiles(table.words)
    tile_accesses, tile_regions = np.zeros((ROWS, COLUMNS)), np.full((ROWS, COLUMNS), -1)
    tile_accesses[j, i] = np.add.reduceat(accesses, firsts)
    tile_regions[j, i] = _largest_regions(table, firsts)
    near = min(table.words, _CLOSE_UP_WORDS)
    return Traffic(
        read_distances=_read_distances(table),
        region_names=[region.name for region in table.listing.regions],
        tile_regions=tile_regions,
        tile_accesses=tile_accesses,
        close_up=CloseUp(
            placement.positions(near),
            _holder(table.starts, np.arange(near)),
            accesses[:near].copy(),
        ),
    )


def _read_distances(table: ProgramTable) -> dict[int, int]:
    distances = placement.distances(table.words)
    counts = np.zeros(2**16, np.int64)
    for addresses, visits in _visits(table, table.operands.where(table.operands.slots != DST)):
        np.add.at(counts, distances[addresses], visits)
    reads = Counter({int(hops): int(counts[hops]) for hops in np.flatnonzero(counts)})
    for links, words in pricing.ports(table.counts["recv"]):
        reads[machine.hops(links, pricing.STAGE_D)] += words
    reads[pricing.STAGE_D] += table.counts["send"]
    return dict(sorted((+reads).items()))


def _visits(table: ProgramTable, operands: Operands) -> Iterator[tuple[Ints, Array]]:
    """Addresses, with the number of accesses to each. An address may come up many times."""
    for sweep, rows in operands.by_sweep():
        addresses, same = np.unique(operands.addresses[rows], return_inverse=True)
        weights = np.zeros(addresses.size, np.int64)
        np.add.at(weights, same, table.repeats(operands.instructions[rows], sweep))
        for block in sweeps.blocks(table.sweeps[sweep], addresses):
            visits = np.outer(weights[block.owners] * block.rows.visits, block.pattern.visits)
            yield block.addresses.ravel(), visits.ravel()


def _holder(starts: Ints, addresses: Ints) -> Ints:
    return np.searchsorted(starts, addresses, side="right") - 1


def _largest_regions(table: ProgramTable, tile_firsts: Ints) -> Ints:
    """Cuts the addresses at every tile and region, and keeps each tile's longest piece."""
    cuts = np.union1d(tile_firsts, table.starts)
    pieces = cuts[:-1][np.argsort(np.diff(cuts), kind="stable")]
    longest = np.zeros(len(tile_firsts), np.int64)
    np.maximum.at(longest, _holder(tile_firsts, pieces), np.arange(len(pieces)))
    return _holder(table.starts, pieces[longest])
