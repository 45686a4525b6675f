"""The chance of passing runs, from one draw on each of many splits.

A run's eleven draws share a split, so their counts rise and fall together, and the run's total
varies by more than eleven separate draws would. The split accounts for 1/5 of the variance that
comes from which test images are taken, and likewise for training images. The two add up to as much
as 1/3, because a hard image in the test half is also missing from the training half. Measuring the
share would take thousands of calls, so the most is assumed, and the chances err on the low side.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sutro_check.a100 import scoring
from sutro_check.a100.scoring import MNIST_CALLS
from sutro_check.base.accuracy import Accuracy, Chance
from sutro_check.base.arrays import Array, Ints
from sutro_check.data.tables import TRAINING_ROWS
from sutro_check.data.whitened import ROWS

_SPLITS_SHARE = 1 / 3
_SPLITS_SHARE_OF_LUCK = 1 / 15
"""The share of the `luck` variance that is due to the split.

The split explains 1/5 of a model's luck on one image, and two draws share 1/3 of their images.
"""
_NORMAL = statistics.NormalDist()
_QUANTILES = [_NORMAL.inv_cdf((index + 0.5) / 400) for index in range(400)]


@dataclass(frozen=True)
class Sample:
    """The results of one draw on each of many splits. Variances are of one draw's count."""

    counts: list[int]
    variance: float
    variance_of_splits: float
    """The part of `variance` that is due to the split, which all the draws of a run share."""

    @classmethod
    def of(cls, test_rows: Sequence[Ints], wrong: Sequence[Array]) -> "Sample":
        """For each of two or more draws: its test images' rows, and which it got wrong."""
        counts = [ROWS - int(each.sum()) for each in wrong]
        rows, errors = np.concatenate(test_rows), np.concatenate(wrong).astype(float)
        errors -= errors.mean()
        # An image occurs in several draws. The covariance of its errors across them estimates the
        # variance due to the image (`difficulty`). The rest is due to the trained model (`luck`).
        seen, sums = np.bincount(rows), np.bincount(rows, errors)
        difficulty = max((sums @ sums - errors @ errors) / (seen @ (seen - 1)), 0)
        luck = ROWS * max(errors.var() - difficulty, 0)
        least = luck + ROWS * (1 - ROWS / TRAINING_ROWS) * difficulty
        variance = max(statistics.variance(counts), least, 1e-6)
        shared = _SPLITS_SHARE * (variance - luck) + _SPLITS_SHARE_OF_LUCK * luck
        return cls(counts, float(variance), float(shared))

    @property
    def accuracy(self) -> Accuracy:
        return Accuracy.of(self.counts, ROWS)

    @property
    def run_deviation(self) -> float:
        """The standard deviation of a run's total, in labels."""
        return math.sqrt(
            MNIST_CALLS * (self.variance + (MNIST_CALLS - 1) * self.variance_of_splits)
        )

    @property
    def margin_error(self) -> float:
        """The standard error of `margin`."""
        return MNIST_CALLS * math.sqrt(self.variance / len(self.counts))

    def margin(self, band_bp: int) -> float:
        """How many labels a mean run has to spare."""
        needed = scoring.least_correct(MNIST_CALLS * ROWS, band_bp)
        return MNIST_CALLS * statistics.fmean(self.counts) - needed

    def margin_needed(self, runs: int, chance: float) -> float:
        """The margin that would give this chance of passing each of so many runs."""
        return self.run_deviation * _NORMAL.inv_cdf(chance ** (1 / runs))

    def weak_draws(self, band_bp: int) -> int:
        return sum(count < scoring.least_in_a_draw(band_bp) for count in self.counts)

    def chance(self, band_bp: int, runs: int) -> Chance:
        """The chance that `runs` runs all pass on accuracy, allowing for error in the mean."""
        none_weak = (1 - self.weak_draws(band_bp) / len(self.counts)) ** (MNIST_CALLS * runs)

        def if_off_by(errors: float) -> float:
            margin = self.margin(band_bp) + errors * self.margin_error
            return none_weak * _NORMAL.cdf(margin / self.run_deviation) ** runs

        doubt = _NORMAL.inv_cdf(0.95)
        estimate = statistics.fmean(map(if_off_by, _QUANTILES))
        return Chance(estimate, if_off_by(-doubt), if_off_by(doubt))

    def gain_over(self, other: "Sample") -> tuple[float, float]:
        """The mean gain over `other` in labels per run, and its standard error, paired by split."""
        gains = [MNIST_CALLS * (a - b) for a, b in zip(self.counts, other.counts, strict=False)]
        return statistics.fmean(gains), statistics.stdev(gains) / math.sqrt(len(gains))
