"""Counts of correct labels, and what they say about a target."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import msgspec


def sampling_deviation_pp(percent: float, test_rows: int) -> float:
    """How much one draw's accuracy varies from the choice of test images alone."""
    return math.sqrt(percent * (100 - percent) / test_rows)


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
        if self.stddev_pp is None:
            return None
        normal, sampled = statistics.NormalDist(), len(self.per_draw)
        # A few draws can be alike by luck, so their own spread is not to be trusted.
        least_pp = sampling_deviation_pp(target, self.total // sampled)
        margin = (self.mean_percent - target) / max(self.stddev_pp, least_pp)
        doubt = normal.inv_cdf(0.95) / math.sqrt(sampled)  # about this sample's own mean
        low, high = (normal.cdf((margin + d) * math.sqrt(draws)) for d in (-doubt, doubt))
        return Chance(normal.cdf(margin / math.sqrt(1 / draws + 1 / sampled)), low, high)

    def miss(self, target: int) -> str:
        """By how much the count misses the target, in words."""
        required = self.required(target)
        short = required - self.correct
        return f"{self}, and a target of {target}% needs {required:,}: {short:,} short"

    def on_draws(self, kind: str) -> str:
        """As in "67.20% on 16 fresh draws"."""
        draws = len(self.per_draw)
        return f"{self.mean_percent:.2f}% on {draws:,} {kind} draw{'s' * (draws > 1)}"

    def __str__(self) -> str:
        return f"{self.correct:,} / {self.total:,} ({self.percent_text})"

    @property
    def percent_text(self) -> str:
        spread = "" if self.stddev_pp is None else f" ± {self.stddev_pp:.2f} pp"
        return f"{self.mean_percent:.2f}%{spread}"
