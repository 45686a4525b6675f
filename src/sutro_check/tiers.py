"""The challenge's three sizes of task."""

from dataclasses import dataclass

from sutro_check.errors import InputError

CLASSES = 10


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

    @property
    def pixels(self) -> int:
        return self.side * self.side

    @property
    def seeded(self) -> bool:
        """Whether seeds pick the rows. The original tier is the official split, in file order."""
        return self.name != "original"

    @property
    def input_words(self) -> int:
        """The length of a grid program's input tape: training pixels, labels, test pixels."""
        return self.train_rows * (self.pixels + 1) + self.test_rows * self.pixels


SMALL = Tier("small", 1_000, 1_000, side=3, draws=11, targets=(60, 67))
MEDIUM = Tier("medium", 10_000, 10_000, side=9, draws=11, targets=(88, 92, 95, 97, 98))
ORIGINAL = Tier("original", 60_000, 10_000, side=28, draws=1, targets=(99,))
TIERS = {tier.name: tier for tier in (SMALL, MEDIUM, ORIGINAL)}


def tier_named(name: str) -> Tier:
    if name not in TIERS:
        raise InputError(f"there is no tier {name!r}; the tiers are {', '.join(TIERS)}")
    return TIERS[name]
