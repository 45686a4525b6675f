"""Rules: whatever earns a figure learns from its input, and from nothing else."""

import numpy as np
import pytest

from sutro_check.errors import LearnerError
from sutro_check.judge import probes
from sutro_check.judge.outcomes import skip
from sutro_check.judge.plugin import each_implementation
from sutro_check.run.cases import Case, cases

pytestmark = each_implementation


@pytest.fixture
def follow(runner, draws, rerun, implementation, on_target, generator):
    """Gives how the predictions fail to follow a rearrangement of most draws, or else None."""

    def failure(rearrange, index):
        probe, what = rearrange(draws[index], generator), rearrange.__name__.replace("_", " ")
        [after] = runner.labels(implementation, [Case(what, lambda: probe.inputs)], what)
        return probes.failure_to_follow(draws[index], probe, rerun[index].labels, after)

    return lambda rearrange: probes.usual_failure(
        failure(rearrange, index) for index in probes.picks(len(draws), generator)
    )


def test_outputs_follow_changed_queries(implementation, follow):
    """With the test images shuffled, the predictions move with them."""
    failure = follow(probes.shuffled_queries)
    assert not failure, (
        f"{implementation} ignores its queries: with the test images shuffled, {failure}. "
        "Compute each label from its image; stored answers earn nothing"
    )


def test_outputs_follow_changed_training_labels(implementation, not_pretrained, follow):
    """With the training set's classes renumbered, the predictions take the new numbers."""
    failure = follow(probes.renumbered_classes)
    assert not failure, (
        f"{implementation} ignores its training labels: with the classes renumbered, {failure}. "
        "Learn from train_labels, or put `pretrained = true` at the top of submission.toml"
    )


def test_learner_is_poor_on_starved_training_sets(
    runner, draws, implementation, not_pretrained, on_target, findings, generator
):
    """Given one image of each class, the learner is no better than ten images allow."""
    limit, percents = runner.tier.starved_limit_percent, []
    for count in probes.STARVED_SETS:
        picked = np.resize(generator.permutation(len(draws)), count)
        sets = [probes.Starved.of(draws[index], generator) for index in picked]
        starved = [Case("a starved training set", each.inputs) for each in sets]
        try:
            predictions = runner.labels(implementation, starved, "starved training sets")
        except LearnerError as error:
            advice = "The learner must return labels even for one image of each class, repeated"
            skip("incomplete", f"{error}\n{advice}; NaN scores are no fault")
        percents += map(probes.Starved.percent, sets, predictions)
        findings.starved_percent = percent = float(np.mean(percents))
        if percent < limit:
            break
    assert percent < limit, (
        f"{implementation} averages {percent:.1f}% from one training image of each class, and the "
        f"limit is {limit}%: remove pretrained weights, stored examples and stored labels, or put "
        "`pretrained = true` at the top of submission.toml"
    )


def test_no_state_passes_between_draws(runner, draws, rerun, implementation, findings):
    """After all the other runs, the first draw comes out as it did before."""
    if implementation == "grid":
        skip("not applicable", "a valid program reads no word that it has not written")
    if findings.claimed == "accuracy":
        skip("not applicable", "the implementation does not claim to be repeatable")
    [again] = runner.labels(implementation, cases(draws[:1]), "the first draw again")
    changed = np.count_nonzero(again != rerun[0].labels)
    assert not changed, (
        f"{implementation}() changed {changed:,} labels when given the first draw again: "
        "keep nothing between calls, and seed whatever is random"
    )
