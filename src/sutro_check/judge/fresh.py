"""Whether a target holds beyond the declared draws: on fresh ones, and on their mirror images."""

import functools
import math
import time
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from sutro_check.base.accuracy import Accuracy, sampling_deviation_pp
from sutro_check.base.arrays import Array, Ints
from sutro_check.data.draws import Inputs, seeds_from, trial_draw
from sutro_check.judge import probes, sequential
from sutro_check.judge.sequential import Answer, AtLeast
from sutro_check.run.cases import Case
from sutro_check.run.runner import Runner
from sutro_check.submission.manifest import Implementation
from sutro_check.tiers import Tier

Percents: TypeAlias = Callable[[int], Array]
"""Gives a learner's accuracy on each of the first n fresh draws."""

_LEAST_DRAWS = 8
_FAR_UNDER_DEVIATIONS = 6


def bar_percent(tier: Tier, target: int) -> float:
    """The mean that a learner needs on draws that are not its declared ones."""
    return target - tier.holdout_tolerance_pp


def far_under_percent(tier: Tier, target: int) -> float:
    """A learner that meets the target does worse than this on a draw only if it breaks down."""
    deviation = sampling_deviation_pp(target, tier.test_rows)
    return bar_percent(tier, target) - _FAR_UNDER_DEVIATIONS * deviation


def target_holds(
    tier: Tier, target: int, plain: Percents, has_time: Callable[[], bool] = lambda: True
) -> Answer:
    """Whether the learner's true mean meets the target."""
    return sequential.decide(
        lambda count: [_meets(tier, target, plain(count))], _least_draws(tier), has_time
    )


def target_holds_mirrored(
    tier: Tier,
    target: int,
    plain: Percents,
    mirrored: Percents,
    has_time: Callable[[], bool] = lambda: True,
) -> Answer:
    """Whether the learner meets the target on mirrored draws, or else loses little on them."""

    def hypotheses(count: int) -> list[AtLeast]:
        before, after = (_meets(tier, target, each(count)) for each in (plain, mirrored))
        # A draw that collapses on one side would swamp the difference on all the others.
        gains = after.raised - before.raised
        # One draw's gain has no spread to judge it by.
        least_deviation = sampling_deviation_pp(target, tier.test_rows) if count == 1 else 0
        loses_little = AtLeast(gains, -tier.mirror_tolerance_pp, least_deviation)
        return [after, loses_little]

    return sequential.decide(hypotheses, _least_draws(tier), has_time)


def _meets(tier: Tier, target: int, percents: Array) -> AtLeast:
    deviation = sampling_deviation_pp(target, tier.test_rows)
    return AtLeast(percents, bar_percent(tier, target), deviation)


def _least_draws(tier: Tier) -> int:
    return min(_LEAST_DRAWS, tier.draws)


class FreshRuns:
    """One implementation's accuracy on the draws that `value` seeds. Each draw is run once."""

    def __init__(
        self, runner: Runner, implementation: Implementation, value: str, mirrored: bool
    ) -> None:
        self._runner, self._implementation, self._mirrored = runner, implementation, mirrored
        self._seeds = seeds_from(value, sequential.LOOKS[-1].draws)
        self._correct: list[int] = []
        self._truths: dict[int, Ints] = {}

    def __call__(self, count: int) -> Array:
        """In percent, on each of the first `count` draws."""
        tier, kind = self._runner.tier, "mirrored" if self._mirrored else "fresh"
        turns = range(len(self._correct), count)
        cases = [
            Case(f"a {kind} draw (seed {self._seeds[turn]})", functools.partial(self._inputs, turn))
            for turn in turns
        ]
        if cases:
            predictions = self._runner.labels(self._implementation, cases, f"{kind} draws")
            for turn, labels in zip(turns, predictions, strict=True):
                self._correct.append(int(np.count_nonzero(labels == self._truths.pop(turn))))
        return np.array([100 * correct / tier.test_rows for correct in self._correct[:count]])

    @property
    def accuracy(self) -> Accuracy:
        """On all the draws so far."""
        return Accuracy.of(self._correct, self._runner.tier.test_rows)

    def _inputs(self, turn: int) -> Inputs:
        """Made when the run starts, as a batch of them could fill the memory."""
        draw = trial_draw(self._runner.tier, self._seeds[turn])
        if not self._mirrored:
            self._truths[turn] = draw.test_labels
            return draw.inputs
        changed = probes.mirrored_draw(draw, turn)
        self._truths[turn] = changed.moved(draw.test_labels)
        return changed.inputs


def within(budget_s: float) -> Callable[[], bool]:
    """A `has_time` that starts its clock now. Each look doubles the draws, and so the time."""
    began = time.monotonic()
    return lambda: 2 * (time.monotonic() - began) <= budget_s


def lost_labels(before: Array, after: Array, tolerance: float) -> int:
    """How many labels a changed copy of a test set costs; 0 if chance can explain the loss.

    The arrays say which predictions were right. This is McNemar's test at 1 in 2,000, after
    forgiving `tolerance` labels.
    """
    lost, gained = np.count_nonzero(before & ~after), np.count_nonzero(~before & after)
    return int(lost - gained) if lost - gained - tolerance > 3.29 * math.sqrt(lost + gained) else 0
