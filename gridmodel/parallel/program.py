"""A checked parallel program, and all that can be done with one."""

import hashlib
import time
from dataclasses import replace
from typing import Any, Final

import numpy as np

from sutro_check.base.arrays import Array
from sutro_check.errors import InputError
from sutro_check.gridmodel.machine import OPS, WORD_BYTES
from sutro_check.gridmodel.parallel import archive, dependencies, pricing
from sutro_check.gridmodel.parallel.executor import ParallelExecutor
from sutro_check.gridmodel.parallel.form import check_form
from sutro_check.gridmodel.parallel.listing import OP_NAMES, Listing, in_time_order, tile_numbers
from sutro_check.gridmodel.parallel.replay import replay
from sutro_check.gridmodel.results import Score, Traffic

MAX_BUSY_CYCLES = 1_000_000_000
"""The most cycles, summed over all accesses. The replay takes a step for each of them."""


class ParallelProgram:
    """Making one checks it, or raises `InputError`: there is no unchecked program."""

    form: Final = "parallel"
    upstream_refusal: Final = "it reads only serialized programs, and this one is parallel"

    def __init__(self, listing: Listing) -> None:
        began = time.perf_counter()
        arrays: dict[str, Any] = {name: _frozen(array) for name, array in listing.arrays().items()}
        self.listing = listing = replace(listing, **arrays)
        check_form(listing)
        self._components, self._places = pricing.charges(listing)
        if (busy := sum(part["cycles"] for part in self._components.values())) > MAX_BUSY_CYCLES:
            raise InputError(
                f"the accesses take {busy:,} cycles in all, and the limit is {MAX_BUSY_CYCLES:,}"
            )
        self._order = in_time_order(listing)
        self.cycles = replay(listing, self._order)
        self.sha256 = archive.sha256(listing)
        self._checking_s = time.perf_counter() - began

    @property
    def instructions(self) -> int:
        return len(self.listing.ops)

    def dumps(self) -> bytes:
        return archive.dumps(self.listing)

    def score(self) -> Score:
        began, listing = time.perf_counter(), self.listing
        counts, by_opcode = dict.fromkeys(OPS, 0), np.bincount(listing.ops, minlength=256)
        for opcode, name in OP_NAMES.items():
            counts[name] += int(by_opcode[opcode])
        tile_words = np.bincount(tile_numbers(listing.tiles), minlength=1)
        placement = hashlib.sha256()
        for pairs in (listing.tiles, listing.cells):
            placement.update(np.concatenate([[(-1, -1)], pairs], dtype="<i2").data)
        return Score(
            energy_fj=sum(self._places.values()),
            cycles=self.cycles,
            components=self._components,
            logical_instructions={op: count for op, count in counts.items() if count},
            total_executed_instructions=self.instructions,
            program_scratch_words=len(listing.tiles),
            peak_allocated_scratch_bytes=WORD_BYTES * len(listing.tiles),
            memory_tiles=int(np.count_nonzero(tile_words)),
            max_tile_scratch_words=int(tile_words.max()),
            active_processors=int(np.count_nonzero(np.bincount(tile_numbers(listing.processors)))),
            dependencies="strict" if dependencies.is_strict(listing, self._order) else "per-access",
            upstream_refusal=self.upstream_refusal,
            program_sha256=self.sha256,
            placement_sha256=placement.hexdigest(),
            energy_fj_by={"place": self._places},
            time_to_score_seconds=self._checking_s + time.perf_counter() - began,
        )

    def traffic(self) -> Traffic:
        return pricing.traffic(self.listing, self.cycles)

    def executor(self) -> ParallelExecutor:
        return ParallelExecutor(self.listing, self._order)


def _frozen(array: Array) -> Array:
    """The array as a read-only one. Compiled code checks no bounds, so it must not change."""
    array = np.asarray(array)
    if array.flags.writeable or not (array.flags.owndata and array.flags.c_contiguous):
        array = array.copy()
        array.flags.writeable = False
    return array
