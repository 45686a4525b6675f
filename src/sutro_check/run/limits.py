"""What one run of a learner may use. The judge sets these, never the submission."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from sutro_check.tiers import Tier

BUDGET_IN_TIME_LIMITS = 5
"""Work that can use any number of runs may take this many times the time limit of one."""
_GRID_INSTRUCTIONS_PER_SECOND = 10**10


def cores() -> int:
    """How many processors this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Limits:
    time_s: float
    memory_gib: float
    """Resident, over the whole process tree. A limit on address space would break CUDA."""
    processes: int
    printed_mib: int = 64

    def on_card(self, more_time_s: float = 0) -> "Limits":
        """A `gpu` call also opens CUDA, whose libraries fill gigabytes, and compiles kernels."""
        return replace(self, time_s=3 * self.time_s + more_time_s, memory_gib=self.memory_gib + 8)

    @property
    def grid_instructions(self) -> int:
        """A grid program that is sure to run past the time limit is refused beforehand."""
        return int(self.time_s * _GRID_INSTRUCTIONS_PER_SECOND)


@dataclass(frozen=True)
class Allowance:
    """What a maintainer grants a learner, in place of its tier's limits or beyond them."""

    time_s: float | None = None
    memory_gib: float | None = None
    draws_at_once: int | None = None
    packages: Path | None = None
    """A folder of packages that the learner can import, and the judge does not."""
    sandbox: bool = True
    """False only under `--no-sandbox`."""

    def limits(self, tier: Tier) -> Limits:
        return Limits(
            time_s=self.time_s or tier.time_limit_s,
            memory_gib=self.memory_gib or tier.memory_limit_gib,
            processes=64 + 2 * cores(),
        )
