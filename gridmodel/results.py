"""What pricing a program gives, in the same shape for every form of program."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sutro_check.base.arrays import Array, Ints
from sutro_check.gridmodel.machine import ARITHMETIC, FJ_PER_MJ, SPEC_COMMIT


@dataclass(frozen=True)
class Score:
    """A program's price, and what else its score file says. Every count is an exact integer."""

    energy_fj: int
    cycles: int
    components: dict[str, dict[str, int]]
    logical_instructions: dict[str, int]
    total_executed_instructions: int
    program_scratch_words: int
    peak_allocated_scratch_bytes: int
    memory_tiles: int
    max_tile_scratch_words: int
    active_processors: int
    """How many processors issue an instruction, a port's `recv` and `send` included."""
    dependencies: Literal["serialized", "strict", "per-access"]
    """What waits for what. "serialized": every instruction waits for the end of the one before.
    "strict": it waits for the end of those that it depends on. "per-access": only the accesses
    to one word wait for each other."""
    upstream_refusal: str | None
    """Why upstream's scorer refuses the program, or None if it accepts it."""
    program_sha256: str
    placement_sha256: str
    time_to_score_seconds: float
    """Verifying, pricing and hashing; not parsing."""
    energy_fj_by: dict[str, dict[str, int]]
    """Ways to divide the energy, such as by "region". Each adds up to `energy_fj`."""

    @property
    def input_tape_words(self) -> int:
        return self.logical_instructions.get("recv", 0)

    @property
    def output_tape_words(self) -> int:
        return self.logical_instructions.get("send", 0)

    def as_json(self) -> dict[str, Any]:
        """The content of `grid-score.json`."""
        return {
            "model_spec_commit": SPEC_COMMIT,
            "arithmetic": ARITHMETIC,
            "energy_fj": self.energy_fj,
            "word_node_hops": self.energy_fj,
            "energy_mj": self.energy_fj / FJ_PER_MJ,
            "cycles": self.cycles,
            "time_ns": self.cycles,
            "time_ms": self.cycles / 10**6,
            "input_tape_words": self.input_tape_words,
            "output_tape_words": self.output_tape_words,
            "instruction_issuing_processors": self.active_processors,
        } | {key: value for key, value in vars(self).items() if key != "energy_fj_by"}


class CloseUp(NamedTuple):
    """Some words to be drawn one by one. Each array has an entry for each word."""

    positions: Ints
    """`(x, y)` in cells from the chip's bottom left corner."""
    regions: Ints
    accesses: Array


class Activity(NamedTuple):
    """The cycles that processors spend on accesses, summed over equal bins of time."""

    bin_cycles: int
    by_kind: dict[str, Ints]
    by_column: Ints
    """`(COLUMNS, bins)`"""
    by_row: Ints
    """`(ROWS, bins)`"""


@dataclass(frozen=True, eq=False)
class Traffic:
    """Where a run's accesses go."""

    read_distances: dict[int, int]
    """The exact number of reads at each distance in hops, the nearest first."""
    region_names: list[str]
    tile_regions: Ints
    """`(ROWS, COLUMNS)`: the region with the most words in each tile, or -1."""
    tile_accesses: Array
    """`(ROWS, COLUMNS)`"""
    close_up: CloseUp
    """The words of a few neighbouring tiles."""
    activity: Activity | None = None
    """Only a parallel program has any to show."""
