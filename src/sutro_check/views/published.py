"""The rows of the challenge's current tables. They are shown for comparison, and never ranked."""

from dataclasses import dataclass

from sutro_check.tiers import MEDIUM, ORIGINAL, SMALL, Tier


@dataclass(frozen=True)
class Figure:
    """A cost, with the accuracy of the implementation that earned it."""

    percent: float
    energy: float
    """In femtojoules on the grid, and in millijoules on an A100."""
    time: float
    """In cycles on the grid, and in milliseconds on an A100."""
    rounded: bool = False
    """Whether the cost is the table's, of two significant figures."""


@dataclass(frozen=True)
class PublishedEntry:
    name: str
    tier: Tier
    grid: Figure | None
    a100: Figure | None


# From cybertronai/sutro-problems, folder mnist/. The percentages are as its tables print them.
RECORDS = (
    PublishedEntry(
        "H32 MLP",
        SMALL,
        Figure(67.08, 242_990_182_992, 3_073_508_456),
        Figure(67.08, 3_314.076141, 134.199254),
    ),
    PublishedEntry(
        "NR-K8 Adam MLP",
        SMALL,
        Figure(67.35, 190_000_000_000, 1_800_000_000, rounded=True),
        Figure(67.35, 2_600, 110, rounded=True),
    ),
    PublishedEntry(
        "Panel-cached H32 MLP",
        SMALL,
        Figure(67.11, 220_000_000_000, 3_200_000_000, rounded=True),
        Figure(67.11, 3_200, 120, rounded=True),
    ),
    PublishedEntry(
        "QDA", SMALL, Figure(67.95, 889_633_966, 10_316_314), Figure(67.95, 0.58568, 0.017047)
    ),
    PublishedEntry("9-64-10 SGD MLP", SMALL, Figure(68.39, 864_909_081_610, 10_361_243_280), None),
    PublishedEntry(
        "512-filter CG pair",
        MEDIUM,
        Figure(98.11, 1_533_903_647_390_828, 12_423_113_281_675),
        Figure(98.12, 64_824.9, 257.04),
    ),
    PublishedEntry(
        "512-unit MLP",
        MEDIUM,
        Figure(96.41, 437_180_228_679_904, 3_740_014_858_820),
        Figure(96.41, 290_000, 9_300, rounded=True),
    ),
    PublishedEntry(
        "PCA-QDA",
        MEDIUM,
        Figure(95.57, 186_854_673_900, 2_047_716_289),
        Figure(95.57, 173.793, 3.335),
    ),
    PublishedEntry("Reversible MLP", MEDIUM, None, Figure(89.28, 1_000, 39, rounded=True)),
    PublishedEntry(
        "PCANet mixture",
        ORIGINAL,
        Figure(99.11, 23_317_800_433_846_862, 181_126_315_554_952),
        Figure(99.06, 29_709.3, 287.58),
    ),
)

A100_RECORDS = {
    1: ("pull request 121", 1.628, 60),
    2: ("pull request 136", 2.924, 172),
    3: ("pull request 137", 3.511, 359),
    4: ("pull request 142", 22.070, 2_259),
    5: ("pull request 143", 226.862, 30_157),
}
"""From the folder mnist-a100/, by difficulty: the fastest entry, its ms and its mJ."""
