"""The lean QDA's structure and constants, all chosen on pilot seeds."""

import math
from dataclasses import dataclass
from typing import TypeAlias

from sutro_check.errors import InputError
from sutro_check.reference.checks import require_integer
from sutro_check.tiers import CLASSES

PIXELS = 9
"""Numbered row by row."""

SIDE_PIXELS = (0, 2, 3, 5, 6, 8)
"""The left and right columns. They are often blank, so they are bent: `x - gain / (x + knee)`."""
BEND_KNEE = 2.0**-9
BEND_GAIN = BEND_KNEE / 8

SCALE = 32
"""A feature counts ink in steps of 1/32."""
RADIX = 64
"""Every MNIST image's features lie from -31 to 31: each is one signed digit in this base."""


@dataclass(frozen=True)
class Feature:
    """`round(32 × a signed sum of pixels) - centre`."""

    signs: str
    """The image's three rows, with + or - for a pixel that counts."""
    centre: int
    parent: int | None = None
    """The one other feature that this one may depend on, within a class."""

    def pixels(self, sign: str) -> list[int]:
        return [pixel for pixel, mark in enumerate(self.signs.replace(" ", "")) if mark == sign]


FEATURES = (
    Feature("... -+. +--", centre=-1),
    Feature("... .-. ++-", centre=-7, parent=0),
    Feature("++. -.. +..", centre=3, parent=0),
    Feature("+.- ..+ .--", centre=-6, parent=0),
    Feature("+-. -.- .+.", centre=-5, parent=0),
    Feature("--- -.+ +++", centre=3),
    Feature("... ..- +-+", centre=-12),
    Feature("+-+ ... ...", centre=-7),
)

Term: TypeAlias = tuple[int, ...]
"""The product of these features. The empty product, 1, counts rows."""

PRODUCTS: tuple[Term, ...] = tuple(
    (k, other)
    for k, feature in enumerate(FEATURES)
    for other in (k, feature.parent)
    if other is not None
)
TERMS: tuple[Term, ...] = ((), *((k,) for k in range(len(FEATURES))), *PRODUCTS)
"""A class keeps one sum for each term while it trains, and one weight for each afterwards."""

MAX_ROWS = 2**24 // (RADIX // 2) ** 2
"""Up to here every sum is exact in float32, so the order of its terms does not matter."""

VARIANCE_FLOOR = 1.0
LOG_KNOTS = (1.0, 16.0, 256.0)
LOG_STEP = math.log(16)

PAIRS = CLASSES // 2
"""Class c shares its words with class c + 5."""
GRAIN = 2.0**-7
"""Weights, and so costs, are multiples of this. That keeps the high lane clear of the low."""
LANE_SPAN = 256.0
"""The range of costs that fits the low lane, which lies between two multiples of the grain."""
COST_SHIFT = 80.0
"""Taken from every cost, since the low lane is signed."""

STACKING = (7, 1, 2, 3, 0, 4, 6, 5)
"""On the whole chip, a class's features from its lowest row of processors up. Sums run downward."""


@dataclass(frozen=True)
class LeanQda:
    """An illegal value raises `InputError`, in one line that names the parameter."""

    rows: int
    """How many training rows are looked at."""
    window: int
    """Of this many rows in a run, only the last of each class is learned from."""

    def __post_init__(self) -> None:
        require_integer("rows", self.rows, 1, MAX_ROWS)
        require_integer("window", self.window, 1)
        if self.rows % self.window:
            raise InputError(f"window must divide the {self.rows} rows, and {self.window} does not")

    def require_task(self, train_rows: int, pixels: int) -> None:
        if pixels != PIXELS:
            raise InputError(f"the lean QDA needs images of {PIXELS} pixels, not {pixels}")
        if self.rows > train_rows:
            raise InputError(f"rows is {self.rows:,}, and there are {train_rows:,} to train on")
