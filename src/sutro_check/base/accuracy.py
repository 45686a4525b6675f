"""Counts of correct labels, and what they say about a target."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import msgspec


class Chance(NamedTuple):
    """A probability, and a 90% interval for it."""

    estimate: float
    low: float
    high: float


class Accuracy(msgspec.Struct, frozen=True):
    correct: int
    total: int
    per_draw: list[int]
    mean_percent: float
    stddev_pp: float | None
    """The sample standard deviation over the draws; None for a single draw."""

    @classmethod
    def of(cls, per_draw: Sequence[int], test_rows: int) -> "Accuracy":
        correct, total = sum(per_draw), test_rows * len(per_draw)
        spread = 100 * statistics.stdev(per_draw) / test_rows if len(per_draw) > 1 else None
        return cls(correct, total, list(per_draw), 100 * correct / total, spread)

    def required(self, target: int) -> int:
        """The least count that meets the target. No rounded percentage decides."""
        return -(-target * self.total // 100)

    def meets(self, target: int) -> bool:
        return self.correct >= self.required(target)

    def chance_of_meeting(self, target: int, draws: int) -> Chance | None:
        """An estimate for so many fresh draws, taking their mean as normal."""
        if not self.stddev_pp:
            return None
        normal, sampled = statistics.NormalDist(), len(self.per_draw)
        margin = (self.mean_percent - target) / self.stddev_pp
        doubt = normal.inv_cdf(0.95) / math.sqrt(sampled)  # about this sample's own mean
        low, high = (normal.cdf((margin + d) * math.sqrt(draws)) for d in (-doubt, doubt))
        return Chance(normal.cdf(margin / math.sqrt(1 / draws + 1 / sampled)), low, high)

    def __str__(self) -> str:
        return f"{self.correct:,} / {self.total:,} ({self.percent_text})"

    @property
    def percent_text(self) -> str:
        spread = "" if self.stddev_pp is None else f" ± {self.stddev_pp:.2f} pp"
        return f"{self.mean_percent:.2f}%{spread}"
