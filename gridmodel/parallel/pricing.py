"""What a parallel program's accesses cost, and where and when they happen."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sutro_check.base.arrays import Array, Ints
from sutro_check.gridmodel import machine
from sutro_check.gridmodel.machine import COLUMNS, PITCH, ROWS
from sutro_check.gridmodel.parallel.listing import (
    CELL_DISTANCES,
    CHUNK,
    DESTINATION,
    RECV,
    SEND,
    SLOTS,
    USES_SLOT,
    Listing,
    tile_numbers,
)
from sutro_check.gridmodel.results import Activity, CloseUp, Traffic

KINDS = ("reads", "writes", "input_tape", "output_tape")
_MOST_BINS = 1_000
_CLOSE_UP_REACH = 1
"""The close-up shows the busiest tile, and those within this many rows and columns."""


class Accesses(NamedTuple):
    """Some accesses of one kind."""

    kind: str
    instructions: Ints
    slot: int
    words: Array
    links: Ints
    """0 for a tape's access, whose word is in its processor's tile."""
    d: Ints
    energy_fj: Ints
    cycles: Ints


def accesses(listing: Listing) -> Iterator[Accesses]:
    """Every access, once."""
    u, v = listing.cells.T
    d_by_word = CELL_DISTANCES[u, v]
    for first in range(0, len(listing.ops), CHUNK):
        ops = listing.ops[first : first + CHUNK]
        ordinary = (ops != RECV) & (ops != SEND)
        groups = [
            ("writes" if slot == DESTINATION else "reads", slot, ordinary & USES_SLOT[ops, slot])
            for slot in range(SLOTS)
        ]
        groups += [("input_tape", DESTINATION, ops == RECV), ("output_tape", 0, ops == SEND)]
        for kind, slot, chosen in groups:
            instructions = first + np.flatnonzero(chosen)
            words = listing.operands[:, slot][instructions]
            i, j = listing.processors.take(instructions, axis=0).T.astype(np.int64)
            homes = listing.tiles.take(words, axis=0)
            links = abs(homes[:, 0] - i) + abs(homes[:, 1] - j)
            d = d_by_word[words].astype(np.int64)
            if kind.endswith("tape"):
                charges = machine.tape_energy_fj(j, d), machine.tape_cycles(j)
            else:
                cycles = machine.read_cycles if kind == "reads" else machine.write_cycles
                charges = machine.access_energy_fj(links, d), cycles(links)
            yield Accesses(kind, instructions, slot, words, links, d, *charges)


def charges(listing: Listing) -> tuple[dict[str, dict[str, int]], dict[str, int]]:
    """The score's components, and the energy by where it is spent.

    A component's cycles are summed over all processors, so they overlap in time.
    """
    components = {kind: dict.fromkeys(("accesses", "energy_fj", "cycles"), 0) for kind in KINDS}
    places = dict.fromkeys(("inside tiles", "between tiles", "tapes"), 0)
    for group in accesses(listing):
        energy_fj, part = int(group.energy_fj.sum()), components[group.kind]
        part["accesses"] += len(group.words)
        part["energy_fj"] += energy_fj
        part["cycles"] += int(group.cycles.sum())
        links_fj = machine.access_energy_fj(int(group.links.sum()), 0)
        places["between tiles"] += links_fj
        places["tapes" if group.kind.endswith("tape") else "inside tiles"] += energy_fj - links_fj
    return components, places


def traffic(listing: Listing, cycles: int) -> Traffic:
    reads = np.zeros(PITCH * (COLUMNS + ROWS), np.int64)
    heat = np.zeros(len(listing.tiles), np.int64)
    for group in accesses(listing):
        np.add.at(heat, group.words, 1)
        if group.slot != DESTINATION:
            np.add.at(reads, machine.hops(group.links, group.d), 1)

    names = [*listing.regions, "(unnamed)"]
    regions = np.full(len(heat), len(listing.regions))
    regions[listing.exposed] = np.repeat(np.arange(len(names) - 1), list(listing.regions.values()))
    homes = tile_numbers(listing.tiles)
    tile_accesses = np.bincount(homes, heat, ROWS * COLUMNS)
    pairs, sizes = np.unique(homes * len(names) + regions, return_counts=True)
    sizes[pairs % len(names) == len(listing.regions)] = 0  # any region outranks unnamed words
    tiles, holders = np.divmod(pairs[np.argsort(sizes, kind="stable")], len(names))
    tile_regions = np.full(ROWS * COLUMNS, -1)
    tile_regions[tiles] = holders  # the largest comes last, and so stays

    row, column = divmod(int(tile_accesses.argmax()), COLUMNS)
    corners = listing.tiles.astype(np.int64)
    near = (abs(corners - (column, row)) <= _CLOSE_UP_REACH).all(axis=1)
    return Traffic(
        read_distances={int(hops): int(reads[hops]) for hops in np.flatnonzero(reads)},
        region_names=names if len(heat) else [],
        tile_regions=tile_regions.reshape(ROWS, COLUMNS),
        tile_accesses=tile_accesses.reshape(ROWS, COLUMNS),
        close_up=CloseUp(PITCH * corners[near] + listing.cells[near], regions[near], heat[near]),
        activity=activity(listing, cycles),
    )


def activity(listing: Listing, cycles: int) -> Activity:
    """The cycles that processors spend on accesses, in equal bins of time."""
    width = max(1, -(-cycles // _MOST_BINS))
    bins = max(1, -(-cycles // width))
    # `steps` holds differences between bins, which a cumulative sum turns into busy cycles. An
    # access's start adds the rest of its bin and all of each later bin. Its end subtracts likewise.
    steps = np.zeros((3 + COLUMNS + ROWS, bins + 2), np.int64)
    for group in accesses(listing):
        i, j = listing.processors[group.instructions].T.astype(np.int64)
        kinds = np.where(group.kind.endswith("tape"), 2, group.links > 0)
        starts = listing.starts[group.instructions, group.slot].astype(np.int64)
        for sign, moments in ((1, starts), (-1, starts + group.cycles)):
            first, late = np.divmod(moments, width)
            for line in (kinds, 3 + i, 3 + COLUMNS + j):
                places = line * steps.shape[1] + first
                np.add.at(steps.ravel(), places, sign * (width - late))
                np.add.at(steps.ravel(), places + 1, sign * late)
    kinds, columns, rows = np.split(steps.cumsum(axis=1)[:, :bins], [3, 3 + COLUMNS])
    return Activity(
        width, dict(zip(("local", "remote", "tape"), kinds, strict=True)), columns, rows
    )
