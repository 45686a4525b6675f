"""A dry run on seeds that are not the declared ones: the place to tune a learner."""

import itertools
import time

from sutro_check.base.accuracy import Accuracy
from sutro_check.data.draws import accuracy_on, pilot_draws
from sutro_check.judge import parity
from sutro_check.judge.result import Findings, Grid, Result
from sutro_check.run.cases import cases, pilot_title
from sutro_check.run.runner import Runner
from sutro_check.submission.manifest import Implementation, check_seeds

DEFAULT_DRAWS = 440
DEFAULT_TIME_S = 15


def sample_accuracy(runner: Runner, count: int | None = None) -> Accuracy:
    """Of the first implementation, on `count` pilot draws.

    With no count, it runs sets of the tier's size until it has `DEFAULT_DRAWS`, or until
    `DEFAULT_TIME_S` have passed.
    """
    first, tier = runner.implementations()[0], runner.tier
    runner.pilot(first)
    supply = itertools.islice(
        pilot_draws(tier, runner.submission.manifest.seeds), count or DEFAULT_DRAWS
    )
    deadline, counts = time.monotonic() + DEFAULT_TIME_S, list[int]()
    while draws := list(itertools.islice(supply, tier.draws)):
        counts += accuracy_on(draws, runner.run(first, cases(draws), "pilot draws")).per_draw
        if count is None and time.monotonic() > deadline:
            break
    return Accuracy.of(counts, tier.test_rows)


def pilot(runner: Runner, count: int | None = None) -> Result:
    """A result with no rules and no verdict: pilot accuracy, parity on one draw, and the price."""
    submission = runner.submission
    check_seeds(submission.manifest)
    result = Result(submission.manifest.name, submission.folder.resolve().name)
    result.describe(submission)
    first = runner.implementations()[0]
    for name in runner.implementations():
        result.implementations[name] = findings = Findings(submission.manifest.claim(name))
        if name != first and name in runner.runnable():
            agreement = pilot_agreement(runner, name)
            findings.observed, findings.arrays_compared = agreement.level, agreement.arrays
    if "grid" in runner.implementations():
        result.grid = Grid.of(runner.program(), runner.score())
    result.pilot = sample_accuracy(runner, count)
    return result


def pilot_agreement(runner: Runner, implementation: Implementation) -> parity.Agreement:
    """With the entry's first implementation, on one pilot draw."""
    first = runner.implementations()[0]
    expected = parity.Expected.of(pilot_title(runner.pilot_draw), runner.pilot(first))
    return parity.compare([runner.pilot(implementation)], [expected], (implementation, first))
