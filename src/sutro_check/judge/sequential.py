"""A sequential test of a mean. It takes more draws only while the answer is in doubt.

The entry has the benefit of the doubt: the test fails it only on strong evidence.
docs/rules.md has the measured rates of wrong answers.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from sutro_check.base.arrays import Array

Answer: TypeAlias = Literal["holds", "fails", "out of time"]


class Look(NamedTuple):
    """A number of draws after which the test may stop, and how many standard errors it takes."""

    draws: int
    to_fail: float
    """Student's t, one-sided, at 1 in 2,000; at the last look, 1 in 1,000."""
    to_pass: float


LOOKS = (
    Look(1, math.inf, 3),
    Look(2, math.inf, 3),
    Look(4, 12.92, 3),
    Look(8, 5.41, 2.5),
    Look(16, 4.07, 2),
    Look(32, 3.63, 1.5),
    Look(64, 3.45, 1),
    Look(128, 3.16, 0),
)
_COLLAPSE_DEVIATIONS = 4


@dataclass(frozen=True)
class AtLeast:
    """The hypothesis that the true mean behind some samples is at least `bar`."""

    samples: Array
    bar: float
    least_deviation: float = 0
    """The true standard deviation is at least this, however alike a few samples are."""

    @property
    def raised(self) -> Array:
        """The samples, with those of collapsed draws raised to a floor under the bar."""
        return np.maximum(self.samples, self.bar - _COLLAPSE_DEVIATIONS * self.least_deviation)

    def is_shown(self, look: Look) -> bool:
        return self._margin(self.samples) >= look.to_pass

    def is_refuted(self, look: Look) -> bool:
        """A few collapsed draws widen the standard error, and could hide a weak learner.

        So the test is also made with those draws raised to a floor. Raising a sample can only
        help the entry.
        """
        return min(self._margin(self.samples), self._margin(self.raised)) < -look.to_fail

    def _margin(self, samples: Array) -> float:
        """How many standard errors the samples' mean is above the bar."""
        spread = float(samples.std(ddof=1)) if len(samples) > 1 else 0
        error = max(spread, self.least_deviation, 1e-9) / math.sqrt(len(samples))
        return (float(samples.mean()) - self.bar) / error


def decide(
    hypotheses: Callable[[int], Sequence[AtLeast]],
    least_draws: int,
    has_time: Callable[[], bool] = lambda: True,
) -> Answer:
    """Whether any of the hypotheses holds. `hypotheses(n)` takes their samples from n draws.

    `has_time` says whether as many draws again would fit the budget. If they would not, the entry
    loses the benefit of the doubt, or a weak learner could pass by being slow: its sample's mean
    must then reach the bar.
    """
    for look in (look for look in LOOKS if look.draws >= least_draws):
        tested = hypotheses(look.draws)
        if any(hypothesis.is_shown(look) for hypothesis in tested):
            return "holds"
        if all(hypothesis.is_refuted(look) for hypothesis in tested):
            return "fails"
        if 2 * least_draws <= look.draws < LOOKS[-1].draws and not has_time():
            reached = any(each.samples.mean() >= each.bar for each in tested)
            return "holds" if reached else "out of time"
    return "holds"
