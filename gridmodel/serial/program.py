"""A verified serialized program, and all that can be done with one."""

import hashlib
import math
import time
from functools import cached_property
from typing import TYPE_CHECKING, Final

from sutro_check.gridmodel.machine import COLUMNS, TILE_WORDS, WORD_BYTES
from sutro_check.gridmodel.results import Score, Traffic
from sutro_check.gridmodel.serial import placement, pricing, proof, spatial_json, upstream
from sutro_check.gridmodel.serial.hot_loops import HOT
from sutro_check.gridmodel.serial.nodes import SerialListing
from sutro_check.gridmodel.serial.table import tabulate
from sutro_check.gridmodel.serial.traffic import traffic

if TYPE_CHECKING:
    from sutro_check.gridmodel.serial.executor import SerialExecutor


class SerialProgram:
    """Making one verifies it, or raises `InputError`: there is no unverified program."""

    form: Final = "serialized"

    @spatial_json.no_collection()
    def __init__(self, listing: SerialListing) -> None:
        began = time.perf_counter()
        self.listing = listing
        # The hash comes first, so that a large file's bytes are freed before its table is made.
        self.sha256 = hashlib.sha256(self.dumps()).hexdigest()
        self.table = tabulate(listing)
        pricing.require_tractable(self.table)
        proof.require_initialised(self.table)
        self._verifying_s = time.perf_counter() - began

    @property
    def instructions(self) -> int:
        return self.table.duration

    @cached_property
    def upstream_refusal(self) -> str | None:
        return upstream.refusal(self.table)

    def dumps(self) -> bytes:
        """The file is in canonical form, so its own SHA-256 is `program_sha256`."""
        return spatial_json.canonical(self.listing)

    def score(self) -> Score:
        began, table = time.perf_counter(), self.table
        charged = pricing.charges(table)
        components = pricing.components(table, charged)
        energy_fj = sum(part["energy_fj"] for part in components.values())
        counts = table.counts
        ports_in_use = min(max(counts["recv"], counts["send"]), COLUMNS)
        tile_rows = placement.tiles(table.words)[1]
        return Score(
            energy_fj=energy_fj,
            cycles=sum(part["cycles"] for part in components.values()),
            components=components,
            logical_instructions=dict(counts),
            total_executed_instructions=table.duration + counts["recv"] + counts["send"],
            program_scratch_words=table.words,
            peak_allocated_scratch_bytes=WORD_BYTES * (table.words + COLUMNS),
            memory_tiles=COLUMNS + int((tile_rows > 0).sum()),
            max_tile_scratch_words=min(table.words + 1, TILE_WORDS),
            active_processors=len({placement.ISSUER_COLUMN, *range(ports_in_use)}),
            dependencies="serialized",
            upstream_refusal=self.upstream_refusal,
            program_sha256=self.sha256,
            placement_sha256=placement.sha256(table.words),
            energy_fj_by=pricing.breakdowns(table, charged, energy_fj),
            time_to_score_seconds=self._verifying_s + time.perf_counter() - began,
        )

    def traffic(self) -> Traffic:
        return traffic(self.table)

    def executor(self, time_s: float = math.inf, runs: int = 2) -> "SerialExecutor":
        from sutro_check.gridmodel.serial.executor import SerialExecutor  # imports numba

        return SerialExecutor(self.table, 2 * HOT // max(runs, 1), time_s)
