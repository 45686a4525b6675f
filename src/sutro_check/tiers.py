"""The challenge's three sizes of task, and the thresholds that go with each."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from sutro_check.errors import InputError

CLASSES = 10

Sampler: TypeAlias = Literal["direct", "spawned"]
TAPE_ORDER = ("train_images", "train_labels", "test_images")
"""The usual order of a grid program's input."""


@dataclass(frozen=True)
class Tier:
    """The sizes of a task. This, and no data, is what `grid` and `gpu_setup` are given."""

    name: str
    train_rows: int
    test_rows: int
    side: int
    draws: int = 1
    targets: tuple[int, ...] = ()
    """The accuracies, in percent, that the challenge keeps records for."""
    seeded: bool = True
    """Whether seeds pick the rows. If not, the one draw is the official split, in file order."""

    # An entry's manifest chooses these two.
    sampler: Sampler = "direct"
    tape_order: tuple[str, ...] = TAPE_ORDER

    # The judge's thresholds. docs/rules.md gives the reason for each.
    time_limit_s: int = 60
    memory_limit_gib: int = 4
    starved_limit_percent: int = 75
    """A learner that does this well on one image of each class knew the digits already."""
    mirror_tolerance_pp: float = 0
    """How much accuracy an honest learner may lose when every image is flipped."""
    holdout_tolerance_pp: float = 0
    """How much harder a fresh draw is than the declared ones."""

    @property
    def pixels(self) -> int:
        return self.side * self.side

    @property
    def input_words(self) -> int:
        """The length of a grid program's input tape: training pixels, labels and test pixels."""
        return self.train_rows * (self.pixels + 1) + self.test_rows * self.pixels


SMALL = Tier(
    "small",
    train_rows=1_000,
    test_rows=1_000,
    side=3,
    draws=11,
    targets=(60, 67),
    starved_limit_percent=50,
    mirror_tolerance_pp=1.0,
)
MEDIUM = Tier(
    "medium",
    train_rows=10_000,
    test_rows=10_000,
    side=9,
    draws=11,
    targets=(88, 92, 95, 97, 98),
    time_limit_s=600,
    memory_limit_gib=8,
    mirror_tolerance_pp=0.2,
)
ORIGINAL = Tier(
    "original",
    train_rows=60_000,
    test_rows=10_000,
    side=28,
    targets=(99,),
    seeded=False,
    time_limit_s=3_600,
    memory_limit_gib=16,
    starved_limit_percent=88,
    mirror_tolerance_pp=0.1,
    holdout_tolerance_pp=0.3,
)
TIERS = {tier.name: tier for tier in (SMALL, MEDIUM, ORIGINAL)}


def tier_named(name: str) -> Tier:
    if name not in TIERS:
        raise InputError(f"there is no tier {name!r}; the tiers are {', '.join(TIERS)}")
    return TIERS[name]
