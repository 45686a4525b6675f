"""Checks that don't depend on the schedule: shapes, ranges, placement and tape counts.

A listing that passes can't make the replay or the executor index outside an array.
"""

from typing import Any

import numpy as np

from sutro_check.base.arrays import Array
from sutro_check.errors import InputError
from sutro_check.gridmodel.machine import COLUMNS, PITCH, ROWS
from sutro_check.gridmodel.parallel.listing import (
    CELL_DISTANCES,
    DESTINATION,
    LAYOUT,
    OP_NAMES,
    RECV,
    SEND,
    SET,
    SLOTS,
    USES_SLOT,
    Listing,
    tile_numbers,
)


def check_form(listing: Listing) -> None:
    _check_shapes(listing)
    _check_placement(listing)
    _check_instructions(listing)
    _check_tape(listing, RECV, DESTINATION)
    _check_tape(listing, SEND, 0)
    _check_regions(listing)


def check_layout(name: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    """Raises `InputError` unless the listing's array of that name may have that type and shape."""
    wanted, row, most = LAYOUT[name]
    if dtype != wanted or not shape or shape[0] < 0 or shape[1:] != row:
        rows = " × ".join(map(str, ("n", *row)))
        raise InputError(
            f"{name} must be {rows} of {np.dtype(wanted)}, not {shape!s:.40} of {dtype!s:.40}"
        )
    if shape[0] > most:
        raise InputError(f"{name} has {shape[0]:,} rows; the limit is {most:,}")


def _first(wrong: Array) -> int | None:
    """The flat index of the first true element."""
    return int(wrong.argmax()) if wrong.any() else None


def _pair(pair: Array) -> tuple[int, ...]:
    return tuple(pair.tolist())


def _check_shapes(listing: Listing) -> None:
    arrays = listing.arrays()
    for name, array in arrays.items():
        check_layout(name, array.dtype, array.shape)
    for leader, *others in (("tiles", "cells"), ("ops", "processors", "operands", "starts")):
        for name in others:
            if (found := len(arrays[name])) != (wanted := len(arrays[leader])):
                raise InputError(f"{name} has {found:,} rows, and {leader} has {wanted:,}")


def _check_on_chip(pairs: Array, subject: str) -> None:
    if (n := _first((pairs[:, 0] >= COLUMNS) | (pairs[:, 1] >= ROWS))) is not None:
        raise InputError(
            f"{subject} {n} is in tile {_pair(pairs[n])}, off the {COLUMNS} × {ROWS} chip"
        )


def _check_placement(listing: Listing) -> None:
    _check_on_chip(listing.tiles, "word")
    u, v = listing.cells.T
    if (word := _first(CELL_DISTANCES[u, v] == 0)) is not None:
        raise InputError(f"word {word} is in cell {_pair(listing.cells[word])}, which isn't memory")
    places = (tile_numbers(listing.tiles) * PITCH + u) * PITCH + v
    ordered = np.sort(places)
    if (repeat := _first(ordered[1:] == ordered[:-1])) is not None:
        one, other = np.flatnonzero(places == ordered[repeat])[:2]
        raise InputError(
            f"words {one} and {other} share cell {_pair(listing.cells[one])} "
            f"of tile {_pair(listing.tiles[one])}"
        )


def _check_instructions(listing: Listing) -> None:
    _check_on_chip(listing.processors, "the processor of instruction")
    if (n := _first(~np.isin(listing.ops, list(OP_NAMES)))) is not None:
        raise InputError(f"instruction {n} has opcode {listing.ops[n]}, which means nothing")
    used = USES_SLOT.take(listing.ops, axis=0)
    if (access := _first(used & (listing.operands >= len(listing.tiles)))) is not None:
        raise InputError(
            f"instruction {access // SLOTS} uses word {listing.operands.flat[access]}, "
            f"and there are {len(listing.tiles):,} words"
        )
    stray = listing.operands != 0
    stray[:, 0] &= listing.ops != SET
    if (access := _first(~used & (stray | (listing.starts != 0)))) is not None:
        n, slot = divmod(access, SLOTS)
        raise InputError(
            f"instruction {n} ({OP_NAMES[listing.ops[n]]}) doesn't use slot {slot}, "
            "so the operand and the start there must be 0"
        )


def _check_tape(listing: Listing, op: int, slot: int) -> None:
    instructions = np.flatnonzero(listing.ops == op)
    processors = listing.processors[instructions]
    homes = listing.tiles[listing.operands[instructions, slot]]
    if (k := _first((homes != processors).any(axis=1))) is not None:
        raise InputError(
            f"instruction {instructions[k]} is a {OP_NAMES[op]} on processor "
            f"{_pair(processors[k])}, so its word must be in that tile, not in {_pair(homes[k])}"
        )
    found = np.bincount(processors[:, 0], minlength=COLUMNS)
    wanted = np.bincount(np.arange(len(instructions)) % COLUMNS, minlength=COLUMNS)
    if (port := _first(found != wanted)) is not None:
        raise InputError(
            f"port {port} has {found[port]:,} of the program's {len(instructions):,} "
            f"{OP_NAMES[op]} instructions, and should have {wanted[port]:,}: "
            f"word k of a tape uses port k mod {COLUMNS}"
        )


def _check_regions(listing: Listing) -> None:
    for name, size in listing.regions.items():
        if not isinstance(name, str) or size < 1:
            raise InputError(
                f"a region needs a text for a name and a word at least: {name!r:.80} has {size:,}"
            )
    if (total := sum(listing.regions.values())) != len(listing.exposed):
        raise InputError(
            f"the regions have {total:,} words in all, and exposed has {len(listing.exposed):,}"
        )
    if (k := _first(listing.exposed >= len(listing.tiles))) is not None:
        raise InputError(
            f"exposed[{k}] is word {listing.exposed[k]}, and there are {len(listing.tiles):,} words"
        )
