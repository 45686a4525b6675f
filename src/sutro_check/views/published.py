"""Records that the challenge has published. They are shown for comparison, and never ranked."""

from dataclasses import dataclass

from sutro_check.tiers import MEDIUM, SMALL, Tier


@dataclass(frozen=True)
class Record:
    name: str
    tier: Tier
    correct: int
    grid_energy_fj: int
    grid_cycles: int
    a100_energy_mj: float
    a100_time_ms: float

    @property
    def percent(self) -> float:
        return 100 * self.correct / (self.tier.draws * self.tier.test_rows)


# From cybertronai/sutro-problems, folder mnist/.
RECORDS = (
    Record("H32 MLP", SMALL, 7_379, 242_990_182_992, 3_073_508_456, 3_314.076141, 134.199254),
    Record("QDA", SMALL, 7_474, 889_633_966, 10_316_314, 0.58568, 0.017047),
    Record("PCA-QDA", MEDIUM, 105_130, 186_854_673_900, 2_047_716_289, 173.793, 3.335),
)
